package verbs

import (
	"errors"
	"net/http"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/endpoints/request"
	apirest "k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

func (c *call) create() error {
	options := &metav1.CreateOptions{}
	if err := c.parameters(options); err != nil {
		return err
	}
	if err := invalidOptions("CreateOptions", metavalidation.ValidateCreateOptions(options)); err != nil {
		return err
	}
	options.TypeMeta = optionsType("CreateOptions")
	object, err := c.readObject(strictness(options.FieldValidation))
	if err != nil {
		return err
	}
	parent := c.name
	if err := c.adopt(object); err != nil {
		return err
	}
	c.dropRepeatedOwners(object, inRequest)

	fields, err := c.FieldManager()
	if err != nil {
		return err
	}
	blank, err := c.Model.Creater.New(c.Kind)
	if err != nil {
		return err
	}
	object = fields.UpdateNoErrors(blank, object, c.manager(options.FieldManager))
	op := operation{admission.Create, options, options.DryRun}
	if err := c.mutate(c.ctx, op, object, nil); err != nil {
		return err
	}

	validate := apirest.AdmissionToValidateObjectFunc(c.admission, c.attributes(op, object, nil), c.Model)
	created, err := c.Create(c.ctx, parent, object, validate, options)
	if errors.Is(err, store.ErrTooLarge) {
		// The client's own data may fit without our bookkeeping.
		dropManagedFields(object)
		created, err = c.Create(c.ctx, parent, object, validate, options)
	}
	if err != nil {
		return err
	}
	if status, ok := created.(*metav1.Status); ok && status.Code == 0 {
		status.Code = http.StatusCreated
	}
	return c.answer(http.StatusCreated, created)
}

// adopt takes the call's name from a new object, and clears what only the server may set.
func (c *call) adopt(object runtime.Object) error {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	if c.name == "" {
		c.name = metadata.GetName()
	}
	if c.InOwnNamespace {
		c.namespace = c.name
		c.ctx = request.WithNamespace(c.ctx, c.namespace)
	}
	if !c.KeepsUID {
		apirest.WipeObjectMetaSystemFields(metadata)
	}
	return c.checkNamespace(metadata)
}
