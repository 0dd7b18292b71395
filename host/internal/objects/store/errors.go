package store

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// ErrTooLarge is a write that the host or storage refused for its size. Clients recognize kube-apiserver's
// wording, so it is the same on every backend.
var ErrTooLarge = errors.New("etcdserver: request is too large")

// UnreadableError is a stored value that can't be decoded.
type UnreadableError struct {
	Key      string
	Revision int64
	Cause    error
}

func (e *UnreadableError) Error() string {
	return fmt.Sprintf("the value stored at key %q, revision %d, can't be decoded: %v", e.Key, e.Revision, e.Cause)
}

// Status implements apierrors.APIStatus.
func (e *UnreadableError) Status() metav1.Status {
	status := apierrors.NewInternalError(e).Status()
	status.Reason, status.Message = metav1.StatusReasonStoreReadError, e.Error()
	status.Details.Causes = []metav1.StatusCause{{
		Type: metav1.CauseTypeUnexpectedServerResponse, Field: e.Key, Message: e.Cause.Error(),
	}}
	return status
}

// Resource names the collection in errors: as the request named it, since two groups can serve one
// collection.
func (c *Collection) Resource(ctx context.Context) schema.GroupResource {
	if info, ok := request.RequestInfoFrom(ctx); ok && info.Resource == c.kind.Resource.Resource {
		return schema.GroupResource{Group: info.APIGroup, Resource: info.Resource}
	}
	return c.kind.Resource
}

// NotFound is the error for an absent object.
func (c *Collection) NotFound(ctx context.Context, name string) error {
	return apierrors.NewNotFound(c.Resource(ctx), name)
}

// explain turns a storage failure into what a client should be told.
func explain(err error) error {
	switch {
	case errors.Is(err, storage.ErrOutcomeUnknown):
		// No retry hint: client-go would repeat the request, and a patch could apply twice.
		const advice = "the write may or may not have been applied; read the object to find out: "
		return apierrors.NewTimeoutError(advice+err.Error(), 0)
	case errors.Is(err, sealing.ErrClosed):
		return &ClosedError{err}
	case errors.Is(err, storage.ErrTooLarge):
		return ErrTooLarge
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, storage.ErrUnavailable):
		unavailable := apierrors.NewServiceUnavailable(err.Error())
		unavailable.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
		return unavailable
	}
	return err
}
