package crd

import (
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestAnUnreadableDefinitionIsNotAbsent(t *testing.T) {
	r := newRig(t)
	wantDiscovery := func(want string) {
		t.Helper()
		var got string
		for _, group := range r.service.options.Directory.View([]string{Delegate}).Snapshot().Groups {
			for _, version := range group.Versions {
				described := version.Discovery()
				got += fmt.Sprintf("%s %s %d;", described.Version, described.Freshness, len(described.Resources))
			}
		}
		if got != want {
			t.Errorf("discovery has %q, want %q", got, want)
		}
	}
	wantNamed := func(version, plural, name string) {
		t.Helper()
		_, err := r.ask(version, plural)
		if !apierrors.IsStoreReadError(err) || !strings.Contains(err.Error(), "/registry/definitions/"+name) {
			t.Errorf("%s/%s gave %v, want a StoreReadError that names %s", version, plural, err, name)
		}
	}
	r.define(established("widgets", 1))
	r.put("widgets.example.com", []byte("damaged"))
	wantNamed("v1", "widgets", "widgets.example.com")
	wantDiscovery("v1 Current 1;")

	r.put("gadgets.example.com", []byte("damaged"))
	wantNamed("v2", "gadgets", "gadgets.example.com")
	wantNamed("v2", "", "gadgets.example.com")
	wantDiscovery("v1 Current 1;unreadable Stale 0;")

	r.define(established("widgets", 1))
	r.put("gadgets.example.com", nil)
	wantDiscovery("v1 Current 1;")
	for plural, want := range map[string]bool{"widgets": true, "gadgets": false} {
		if served, err := r.ask("v1", plural); served != want || err != nil {
			t.Errorf("after the repair, %s: served %v, error %v", plural, served, err)
		}
	}
}
