package crd

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestACreateCommitsOnlyUnderTheSpecThatCheckedIt(t *testing.T) {
	r := newRig(t)
	crd := established("widgets", 1)
	r.define(crd)
	create := r.service.creating(r.service.indexed(crd.Name))

	crd.Status.StoredVersions = []string{"v1"}
	revision := r.define(crd)
	if claim, err := create(t.Context(), "one"); err != nil || claim.Guard.Revision != revision {
		t.Errorf("after a status write: guard %+v, error %v, want revision %d", claim.Guard, err, revision)
	}
	r.define(established("widgets", 2))
	_, err := create(t.Context(), "one")
	if _, retries := apierrors.SuggestsClientDelay(err); !retries || !apierrors.IsServiceUnavailable(err) {
		t.Errorf("after an edit: got %v, want a 503 to retry", err)
	}
}
