package store

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

// Expect returns the preconditions that a client states in an object, where an empty value asks nothing.
func Expect(uid types.UID, resourceVersion string) *metav1.Preconditions {
	wanted := &metav1.Preconditions{}
	if uid != "" {
		wanted.UID = &uid
	}
	if resourceVersion != "" {
		wanted.ResourceVersion = &resourceVersion
	}
	return wanted
}

// Mismatch is a precondition that an object fails. kube-apiserver words that differently from one
// request to another, and clients match on the text, so each caller adds its own words.
type Mismatch struct {
	// Field is "UID" or "ResourceVersion".
	Field, Want, Have string
}

func (m *Mismatch) Error() string {
	return fmt.Sprintf("%[1]s in precondition: %[2]s, %[1]s in object meta: %[3]s", m.Field, m.Want, m.Have)
}

// Unmet returns the first of wanted that object fails, or nil.
func Unmet(wanted *metav1.Preconditions, object metav1.Object) *Mismatch {
	switch {
	case wanted == nil:
	case wanted.UID != nil && *wanted.UID != object.GetUID():
		return &Mismatch{"UID", string(*wanted.UID), string(object.GetUID())}
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != object.GetResourceVersion():
		return &Mismatch{"ResourceVersion", *wanted.ResourceVersion, object.GetResourceVersion()}
	}
	return nil
}

// CheckPreconditions returns a Conflict if object is not the one that target asks for.
func (c *Collection) CheckPreconditions(ctx context.Context, target Target, object runtime.Object) error {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	if mismatch := Unmet(target.Preconditions, metadata); mismatch != nil {
		return c.invalidObject(ctx, target, "Precondition failed: "+mismatch.Error())
	}
	return nil
}

// invalidObject is worded as kube-apiserver's storage layer words it.
func (c *Collection) invalidObject(ctx context.Context, target Target, reason string) error {
	const format = "StorageError: invalid object, Code: 4, Key: %s, ResourceVersion: 0, AdditionalErrorMsg: %s"
	key := c.scope(target.Namespace) + target.Name
	return apierrors.NewConflict(c.Resource(ctx), target.Name, fmt.Errorf(format, key, reason))
}
