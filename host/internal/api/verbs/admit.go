package verbs

import (
	"context"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/handlers/fieldmanager"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/warning"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// operation is what admission is told that a request does.
type operation struct {
	kind    admission.Operation
	options runtime.Object
	dryRun  []string
}

func (c *call) attributes(op operation, object, old runtime.Object) admission.Attributes {
	user, known := request.UserFrom(c.ctx)
	if known {
		user = identity.Requester{Info: user, Request: c.ctx}
	}
	return admission.NewAttributesRecord(object, old, c.Kind, c.namespace, c.name, c.GroupVersionResource(),
		c.Subresource, op.kind, op.options, len(op.dryRun) > 0, user)
}

// mutate runs mutating admission on object, in place.
func (c *call) mutate(ctx context.Context, op operation, object, old runtime.Object) error {
	if c.admission.Handles(op.kind) {
		repair := guardManagedFields(ctx, object)
		if err := c.admission.Admit(ctx, c.attributes(op, object, old), c.Model); err != nil {
			return err
		}
		repair()
	}
	c.dropRepeatedOwners(object, afterAdmission)
	return nil
}

// guardManagedFields returns the function that undoes a mutation which spoils object's
// managedFields. Unchanged ones are the field manager's own, and not worth parsing again.
func guardManagedFields(ctx context.Context, object runtime.Object) (repair func()) {
	metadata, ok := object.(metav1.Object)
	if !ok {
		return func() {}
	}
	before := metadata.GetManagedFields()
	return func() {
		after := metadata.GetManagedFields()
		if reflect.DeepEqual(before, after) {
			return
		}
		if err := managedfields.ValidateManagedFields(after); err != nil {
			metadata.SetManagedFields(before)
			text := fmt.Sprintf(fieldmanager.InvalidManagedFieldsAfterMutatingAdmissionWarningFormat, err.Error())
			warning.AddWarning(ctx, "", text)
		}
	}
}

// ask puts a further verb on the request's object to the authorizer.
func (c *call) ask(ctx context.Context, verb string) (_ authorizer.Attributes, allowed bool, reason string, _ error) {
	user, _ := request.UserFrom(ctx)
	attributes := authorizer.AttributesRecord{
		User: user, Verb: verb, ResourceRequest: true, Path: c.r.URL.Path,
		APIGroup: c.GroupVersion.Group, APIVersion: c.GroupVersion.Version,
		Resource: c.Name, Subresource: c.Subresource, Namespace: c.namespace, Name: c.name,
	}
	decision, reason, err := c.options.Authorizer.Authorize(ctx, attributes)
	return attributes, decision == authorizer.DecisionAllow, reason, err
}

// authorizeCreate keeps the right to update from being a right to create.
func (c *call) authorizeCreate(ctx context.Context) error {
	attributes, allowed, reason, err := c.ask(ctx, "create")
	switch {
	case allowed:
		return nil
	case err != nil:
		return apierrors.NewInternalError(err)
	}
	return respond.Forbidden(attributes, reason)
}
