package audit

import (
	"net/http"
	"regexp"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
)

// DecisionKey is the annotation that says what authorization decided: "allow" or "forbid".
const DecisionKey = "authorization.k8s.io/decision"

const withheld = "the message is left out at this audit level, since it may quote the object"

// refuser matches the part of an admission error that says only who refused.
var refuser = regexp.MustCompile(`^(?:\S+ (?:"[^"]*" )?is forbidden: )?(` +
	`admission webhook "[^"]*" denied the request|` +
	`Internal error occurred: failed calling webhook "[^"]*"|` +
	`ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request|` +
	`violates PodSecurity "[^"]*"|` +
	`exceeded quota: [^,]*)`)

// shownStatus returns what an event may say of its answer. Validation, patching and admission quote
// values freely, from the request and from the stored object, so a message that they may have written
// appears only at a level that would show those objects.
func shownStatus(event *auditapi.Event) *metav1.Status {
	status := event.ResponseStatus
	if status == nil || status.Message == "" && status.Details == nil || status.Status == metav1.StatusSuccess {
		return status
	}
	if !mayQuoteUnshown(event) || namesOnly(status) {
		return status
	}
	shown := status.DeepCopy()
	shown.Message = withheld
	if match := refuser.FindStringSubmatch(status.Message); match != nil {
		shown.Message = match[1] + ": " + withheld
	}
	if shown.Details != nil {
		for i, cause := range shown.Details.Causes {
			shown.Details.Causes[i] = metav1.StatusCause{Type: cause.Type} // A field's path holds the keys of maps.
		}
	}
	return shown
}

func mayQuoteUnshown(event *auditapi.Event) bool {
	switch {
	case event.Level.GreaterOrEqual(auditapi.LevelRequestResponse), event.Stage == auditapi.StagePanic:
		return false
	case event.Annotations[DecisionKey] != "allow":
		return false // No object has been read yet.
	case event.Verb == "get", event.Verb == "list", event.Verb == "watch":
		return event.ResponseStatus.Code == http.StatusInternalServerError // Decoding or conversion has failed.
	case event.Verb == "create" && event.ObjectRef != nil && event.ObjectRef.Subresource == "":
		return event.Level.Less(auditapi.LevelRequest) // There is no stored object.
	}
	return true
}

// namesOnly reports whether a message is one of the usual ones that are made of its object's name.
func namesOnly(status *metav1.Status) bool {
	details := status.Details
	if details == nil || len(details.Causes) > 0 {
		return false
	}
	resource := schema.GroupResource{Group: details.Group, Resource: details.Kind}
	return status.Message == apierrors.NewNotFound(resource, details.Name).Error() ||
		status.Message == apierrors.NewAlreadyExists(resource, details.Name).Error()
}
