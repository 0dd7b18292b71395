package audit

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
)

func TestAStatusShowsNoMoreThanItsLevelWould(t *testing.T) {
	const (
		metadata, request, response = auditapi.LevelMetadata, auditapi.LevelRequest, auditapi.LevelRequestResponse
		denial                      = `admission webhook "w" denied the request`
	)
	secrets := schema.GroupResource{Resource: "secrets"}
	invalid := apierrors.NewInvalid(schema.GroupKind{Kind: "Secret"}, "db",
		field.ErrorList{field.Invalid(field.NewPath("data").Key("hunter2"), "hunter2", "bad")})
	forbidden := func(why string) *apierrors.StatusError { return apierrors.NewForbidden(secrets, "db", errors.New(why)) }
	posing := apierrors.NewNotFound(secrets, "db")
	posing.ErrStatus.Message += ": hunter2"
	for _, c := range []struct {
		level          auditapi.Level
		verb, decision string
		err            *apierrors.StatusError
		want           string // It is empty for the whole message.
	}{
		{metadata, "create", "allow", invalid, withheld},
		{metadata, "patch", "allow", invalid, withheld},
		{metadata, "update", "allow", posing, withheld},
		{metadata, "list", "allow", apierrors.NewInternalError(errors.New("hunter2")), withheld},
		{metadata, "create", "allow", apierrors.NewBadRequest(denial + ": hunter2"), denial + ": " + withheld},
		{metadata, "create", "allow", forbidden("exceeded quota: q, requested: hunter2"), "exceeded quota: q: " + withheld},
		{request, "patch", "allow", invalid, withheld},
		{request, "update", "allow", invalid, withheld},
		{request, "delete", "allow", forbidden("hunter2"), withheld},
		{request, "create", "allow", invalid, ""},
		{response, "patch", "allow", invalid, ""},
		{metadata, "patch", "forbid", forbidden("bob cannot patch"), ""},
		{metadata, "patch", "allow", apierrors.NewNotFound(secrets, "db"), ""},
		{metadata, "create", "allow", apierrors.NewAlreadyExists(secrets, "db"), ""},
		{metadata, "list", "allow", apierrors.NewResourceExpired("too old"), ""},
	} {
		status, before := &c.err.ErrStatus, c.err.ErrStatus.String()
		got := shownStatus(&auditapi.Event{
			Level: c.level, Verb: c.verb, ObjectRef: &auditapi.ObjectReference{}, ResponseStatus: status,
			Annotations: map[string]string{DecisionKey: c.decision},
		})
		hidden := got.Message == c.want && !strings.Contains(got.String(), "hunter2") &&
			got.Code == status.Code && got.Reason == status.Reason
		if c.want == "" && got.String() != before || c.want != "" && !hidden {
			t.Errorf("%s %s: %s is shown as %s", c.level, c.verb, before, got)
		}
		if status.String() != before {
			t.Errorf("the client's answer became %s", status)
		}
	}
}
