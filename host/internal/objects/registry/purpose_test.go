package registry

import (
	"errors"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func TestAFullStoreTakesTheStepsOfADeletionAndNoOthers(t *testing.T) {
	note := func(bytes int) func(*thing) {
		return func(object *thing) { object.Annotations = map[string]string{"note": strings.Repeat("x", bytes)} }
	}
	finalize := func(object *thing) { object.Finalizers = object.Finalizers[1:] }
	finalizeWith := func(change func(*thing)) func(*thing) {
		return func(object *thing) {
			finalize(object)
			change(object)
		}
	}
	for name, c := range map[string]struct {
		deleting, subresource bool
		change                func(*thing)
		taken                 bool
	}{
		"an update":                           {change: note(999)},
		"a status":                            {subresource: true, change: note(999)},
		"a finalizer goes":                    {change: finalize, taken: true},
		"a finalizer goes, and more comes":    {change: finalizeWith(note(1100))},
		"an owner goes":                       {change: func(object *thing) { object.OwnerReferences = nil }, taken: true},
		"deleting: an update":                 {deleting: true, change: note(999), taken: true},
		"deleting: a larger object":           {deleting: true, change: note(1001)},
		"deleting: a larger status":           {deleting: true, subresource: true, change: note(2000), taken: true},
		"deleting: a much larger status":      {deleting: true, subresource: true, change: note(20_000)},
		"deleting: a finalizer, with a note":  {deleting: true, change: finalizeWith(note(2000)), taken: true},
		"deleting: a finalizer, with a novel": {deleting: true, change: finalizeWith(note(20_000))},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.create("one", "example.com/a", "example.com/b")
			r.succeeds(r.edit("one", func(object *thing) {
				note(1000)(object)
				object.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Thing", Name: "owner", UID: "uid"}}
			}))
			r.full, r.hasReserve = true, true
			if c.deleting {
				r.delete(r.objects, "one", metav1.DeleteOptions{}, false)
			}
			if c.subresource {
				r.objects = r.objects.Subresource(r)
			}
			if err := r.edit("one", c.change); c.taken && err != nil || !c.taken && !errors.Is(err, storage.ErrFull) {
				t.Errorf("got %v", err)
			}
		})
	}
}
