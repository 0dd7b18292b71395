package verbs

import (
	"context"
	"errors"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/admission"
	apirest "k8s.io/apiserver/pkg/registry/rest"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

func (c *call) update() error {
	options := &metav1.UpdateOptions{}
	if err := c.parameters(options); err != nil {
		return err
	}
	if err := invalidOptions("UpdateOptions", metavalidation.ValidateUpdateOptions(options)); err != nil {
		return err
	}
	object, err := c.readObject(strictness(options.FieldValidation))
	if err != nil {
		return err
	}
	if err := c.checkIdentity(object); err != nil {
		return err
	}
	c.dropRepeatedOwners(object, inRequest)
	fields, err := c.FieldManager()
	if err != nil {
		return err
	}
	r := replacement{call: c, options: *options, preconditions: store.Expect(uidOf(object), "")}
	r.next = func(current runtime.Object) (runtime.Object, error) {
		return c.owners(fields).Update(current, object.DeepCopyObject(), c.manager(options.FieldManager)), nil
	}
	return r.write()
}

// replacement is what PUT and PATCH share: a way to make the next object from the current one,
// which the write loop may call several times.
type replacement struct {
	*call
	options       metav1.UpdateOptions
	preconditions *metav1.Preconditions
	// next is given a blank object if there is no current one. It must not modify its argument.
	next func(current runtime.Object) (runtime.Object, error)
	// apply may create any kind, and is meaningless without managedFields.
	apply bool

	creating, updating operation
	dropManagedFields  bool
}

func (r *replacement) write() error {
	r.options.TypeMeta = optionsType("UpdateOptions")
	r.updating = operation{admission.Update, &r.options, r.options.DryRun}
	r.creating = operation{admission.Create, &metav1.CreateOptions{
		TypeMeta: optionsType("CreateOptions"), DryRun: r.options.DryRun,
		FieldManager: r.options.FieldManager, FieldValidation: r.options.FieldValidation,
	}, r.options.DryRun}
	attributes := r.attributes(r.updating, nil, nil)
	validateUpdate := apirest.AdmissionToValidateObjectUpdateFunc(r.admission, attributes, r.Model)

	object, created, err := r.Update.Update(r.ctx, r.name, r, r.validateCreate, validateUpdate, r.apply, &r.options)
	if errors.Is(err, store.ErrTooLarge) && !r.apply {
		// The client's own data may fit without our bookkeeping.
		r.dropManagedFields = true
		object, created, err = r.Update.Update(r.ctx, r.name, r, r.validateCreate, validateUpdate, r.apply, &r.options)
	}
	switch {
	case err != nil:
		return err
	case created:
		return r.answer(http.StatusCreated, object)
	}
	return r.answer(http.StatusOK, object)
}

func (r *replacement) validateCreate(ctx context.Context, object runtime.Object) error {
	if err := r.authorizeCreate(ctx); err != nil {
		return err
	}
	return apirest.AdmissionToValidateObjectFunc(r.admission, r.attributes(r.creating, nil, nil), r.Model)(ctx, object)
}

// Preconditions implements apirest.UpdatedObjectInfo.
func (r *replacement) Preconditions() *metav1.Preconditions { return r.preconditions }

// UpdatedObject implements apirest.UpdatedObjectInfo.
func (r *replacement) UpdatedObject(ctx context.Context, current runtime.Object) (runtime.Object, error) {
	object, err := r.next(current)
	if err != nil {
		return nil, err
	}
	if uidOf(current) == "" {
		err = r.mutate(ctx, r.creating, object, nil)
	} else {
		err = r.mutate(ctx, r.updating, object, current)
	}
	if r.dropManagedFields {
		dropManagedFields(object)
	}
	return object, err
}
