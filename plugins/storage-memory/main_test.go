package main

import (
	"errors"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/storage-memory/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func TestCompactionKeepsAnInterval(t *testing.T) {
	instance, err := start(t.Context(), plugin.Env{Logger: hclog.NewNullLogger()}, config.Defaults())
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"at 2", "at 3", "at 4"} {
		_, err := instance.Service.Commit(t.Context(), storage.Write{Key: key})
		if err := errors.Join(err, instance.Loops[0].Run(t.Context())); err != nil {
			t.Fatal(err)
		}
	}
	for revision, want := range map[int64]error{2: storage.ErrCompacted, 3: nil} {
		err := instance.Service.Range(t.Context(), storage.RangeRequest{Revision: revision}, func(storage.Page) error {
			return nil
		})
		if !errors.Is(err, want) {
			t.Errorf("a read at revision %d: got %v, want %v", revision, err, want)
		}
	}
}
