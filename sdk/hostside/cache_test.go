package hostside

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// The test's context has no deadline, so a call that waited for the plugin would never return.
func TestCallsDoNotWaitForAnAbsentPlugin(t *testing.T) {
	client, err := DialCache(filepath.Join(t.TempDir(), "absent"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	_, revisionErr := client.Revision(t.Context())
	_, _, getErr := client.Get(t.Context(), "/r/", "/r/key", 0)
	_, watchErr := client.Watch(t.Context(), "/r/", storage.WatchRequest{After: 1})
	rangeErr := client.Range(t.Context(), cache.RangeRequest{Resource: "/r/"}, func(cache.Page) error { return nil })
	for i, err := range []error{revisionErr, getErr, watchErr, rangeErr} {
		if !errors.Is(err, cache.ErrUnavailable) {
			t.Errorf("call %d: got %v, want cache.ErrUnavailable", i, err)
		}
	}
}
