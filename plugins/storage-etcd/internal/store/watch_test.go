package store

import (
	"slices"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// replay is a Stream of events with the given revisions.
type replay [][]int64

func (r *replay) RequestProgress() {}

func (r *replay) Wait(<-chan struct{}) (update Update, err error) {
	for _, revision := range (*r)[0] {
		update.Events = append(update.Events, storage.Event{Revision: revision})
	}
	*r = (*r)[1:]
	return update, nil
}

func TestWatchDropsEventsFromBeforeItsStart(t *testing.T) {
	w := &watcher{
		ctx: t.Context(), stream: &replay{{3, 4}, {5, 6, 6, 7}}, position: 5, repeat: time.NewTimer(time.Hour),
	}
	batch, err := w.Next()
	var got []int64
	for _, event := range batch.Events {
		got = append(got, event.Revision)
	}
	if err != nil || batch.Revision != 7 || !slices.Equal(got, []int64{6, 6, 7}) {
		t.Errorf("a watch after 5 gave the events %v up to %d: %v", got, batch.Revision, err)
	}
}
