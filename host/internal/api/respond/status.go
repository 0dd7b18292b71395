package respond

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"

	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
)

// statusOffers write a Status as it is, so they need no registered type.
var statusOffers = serializer.NewCodecFactory(runtime.NewScheme()).SupportedMediaTypes()

// Failure is an error that renders as a Status with no details.
func Failure(code int32, reason metav1.StatusReason, message string) *apierrors.StatusError {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: message,
	}}
}

// Status returns what a client is told about err.
func Status(err error) *metav1.Status {
	var known apierrors.APIStatus
	switch {
	case errors.As(err, &known):
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		// No retry hint: with one, client-go would repeat a write that may have been half done.
		known = apierrors.NewTimeoutError("request did not complete within requested timeout - "+err.Error(), 0)
	default:
		known = Failure(http.StatusInternalServerError, metav1.StatusReasonUnknown, err.Error())
	}
	status := known.Status()
	status.TypeMeta = metav1.TypeMeta{Kind: "Status", APIVersion: "v1"}
	if status.Status == "" {
		status.Status = metav1.StatusFailure
	}
	if status.Code == 0 {
		status.Code = http.StatusInternalServerError
		if status.Status == metav1.StatusSuccess {
			status.Code = http.StatusOK
		}
	}
	return &status
}

// Error answers with err's Status, in JSON if the client accepts nothing that can hold one.
func Error(w http.ResponseWriter, r *http.Request, err error) {
	status := Status(err)
	audit.Status(r.Context(), status)
	if status.Details != nil && status.Details.RetryAfterSeconds > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(status.Details.RetryAfterSeconds)))
	}
	if media, err := Negotiate(r, statusOffers, nil); err == nil {
		if body, err := runtime.Encode(media.Encoder(), status); err == nil {
			Bytes(w, r, int(status.Code), media.MediaType, body)
			return
		}
	}
	body, _ := json.MarshalIndent(status, "", "  ") // A Status holds nothing that JSON refuses.
	Bytes(w, r, int(status.Code), runtime.ContentTypeJSON, body)
}
