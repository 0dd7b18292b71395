package verbs

import (
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metascheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	apirest "k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

func (c *call) delete() error {
	options, err := c.deleteOptions()
	if err != nil {
		return err
	}
	attributes := c.attributes(operation{admission.Delete, options, options.DryRun}, nil, nil)
	if ptr.Deref(options.IgnoreStoreReadErrorWithClusterBreakingPotential, false) {
		return c.deleteUnreadable(attributes)
	}
	validate := apirest.AdmissionToValidateObjectDeleteFunc(c.admission, attributes, c.Model)
	result, gone, err := c.Delete.Delete(c.ctx, c.name, validate, options)
	if err != nil {
		return err
	}
	//nolint:staticcheck // Deprecated, but clients still send it.
	if !gone && !ptr.Deref(options.OrphanDependents, true) {
		return c.answer(http.StatusAccepted, result)
	}
	return c.answer(http.StatusOK, result)
}

// deleteUnreadable skips finalizers and admission, which need an object, so it takes a verb of its own.
func (c *call) deleteUnreadable(attributes admission.Attributes) error {
	const verb = "unsafe-delete-ignore-read-errors"
	_, allowed, reason, err := c.ask(c.ctx, verb)
	switch {
	case err != nil:
		return admission.NewForbidden(attributes, fmt.Errorf("error while checking permission for %q, %w", verb, err))
	case !allowed:
		return admission.NewForbidden(attributes, fmt.Errorf("not permitted to do %q, reason: %s", verb, reason))
	}
	target := store.Target{Namespace: c.namespace, Name: c.name, DryRun: attributes.IsDryRun()}
	if err := c.Stored.Collection().RemoveUnreadable(c.ctx, target); err != nil {
		return err
	}
	return c.answer(http.StatusOK, &metav1.Status{
		Status: metav1.StatusSuccess, Code: http.StatusOK,
		Details: &metav1.StatusDetails{Name: c.name, Kind: c.Kind.Kind},
	})
}

func (c *call) deleteCollection() error {
	listOptions, err := c.listOptions()
	if err != nil {
		return err
	}
	options, err := c.deleteOptions()
	if err != nil {
		return err
	}
	if ptr.Deref(options.IgnoreStoreReadErrorWithClusterBreakingPotential, false) {
		problem := field.Invalid(field.NewPath("ignoreStoreReadErrorWithClusterBreakingPotential"), true,
			"is not allowed with DELETECOLLECTION, try again after removing the option")
		return invalidOptions("DeleteOptions", field.ErrorList{problem})
	}
	attributes := c.attributes(operation{admission.Delete, options, options.DryRun}, nil, nil)
	validate := apirest.AdmissionToValidateObjectDeleteFunc(c.admission, attributes, c.Model)
	deleted, err := c.DeleteCollection.DeleteCollection(c.ctx, validate, options, listOptions)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, deleted)
}

// deleteOptions come from the body or, only if that is empty, from the query string.
func (c *call) deleteOptions() (*metav1.DeleteOptions, error) {
	options := &metav1.DeleteOptions{}
	body, err := c.readBody()
	if err != nil {
		return nil, err
	}
	if len(body) == 0 {
		err = c.parameters(options)
	} else {
		err = c.decodeDeleteOptions(body, options)
	}
	if err != nil {
		return nil, err
	}
	options.TypeMeta = optionsType("DeleteOptions")
	return options, invalidOptions("DeleteOptions", metavalidation.ValidateDeleteOptions(options))
}

func (c *call) decodeDeleteOptions(body []byte, options *metav1.DeleteOptions) error {
	offer, err := c.inputSerializer(metascheme.Codecs.SupportedMediaTypes())
	if err != nil {
		return err
	}
	assumed := metav1.SchemeGroupVersion.WithKind("DeleteOptions")
	if err := measure(offer.MediaType, body, assumed, metascheme.Scheme); err != nil {
		return tooLargeOr(err, apierrors.NewBadRequest(err.Error()))
	}
	decoder := metascheme.Codecs.DecoderToVersion(offer.Serializer, metav1.SchemeGroupVersion)
	decoded, _, err := decoder.Decode(body, &assumed, options)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	if decoded != options {
		return apierrors.NewBadRequest("decoded object cannot be converted to DeleteOptions")
	}
	c.auditObject(options)
	return nil
}
