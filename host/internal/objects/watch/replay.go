package watch

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// replay reads history for one cursor, a batch at a time and only when asked, so that a stalled
// client holds back the stream instead of filling memory.
type replay struct {
	stop    context.CancelFunc
	goals   chan int64
	results chan replayed
	// asked is true from a call of next until the cursor has received its result.
	asked bool
}

type replayed struct {
	batch storage.Batch
	err   error
}

func startReplay(source Source, request storage.WatchRequest) *replay {
	ctx, stop := context.WithCancel(context.Background())
	r := &replay{stop: stop, goals: make(chan int64, 1), results: make(chan replayed, 1)}
	go r.serve(ctx, source, request)
	return r
}

// next asks for a batch. One comes, even of a quiet span, unless goal has been reached already.
func (r *replay) next(goal int64) <-chan replayed {
	if !r.asked {
		r.asked = true
		r.goals <- goal
	}
	return r.results
}

func (r *replay) serve(ctx context.Context, source Source, request storage.WatchRequest) {
	watcher, err := source.Watch(ctx, request)
	if err != nil {
		r.results <- replayed{err: err}
		return
	}
	defer watcher.Close()
	for {
		select {
		case goal := <-r.goals:
			watcher.RequestProgress(goal)
			batch, err := watcher.Next()
			r.results <- replayed{batch, err}
		case <-ctx.Done():
			return
		}
	}
}
