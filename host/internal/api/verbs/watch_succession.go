package verbs

import (
	"context"
	"errors"
	"strconv"

	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
)

// errWatchOver ends a watch with no error event.
var errWatchOver = errors.New("the resource is no longer served")

// superseded reports whether the watch must move on before it sends anything more.
func (s *watchSession) superseded() bool {
	succession := s.events.succession
	return succession != nil && succession.Superseded.Err() != nil
}

// wakeWhenSuperseded lasts until the returned function is called.
func (s *watchSession) wakeWhenSuperseded(wake chan<- struct{}) (stop func() bool) {
	if s.events.succession == nil {
		return func() bool { return false }
	}
	return context.AfterFunc(s.events.succession.Superseded, func() { nudge(wake) })
}

func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// moveOn carries the watch over to the successor, which reads the unsent step again in its own way.
func (s *watchSession) moveOn(ctx context.Context, unsent watch.Step) error {
	next, last, err := s.events.succession.Successor()
	if err != nil {
		return err
	}
	if next == nil {
		return s.finish(ctx, unsent, last)
	}
	resume := unsent.Revision
	if len(unsent.Changes) > 0 {
		resume = unsent.Changes[0].Object.Revision - 1
	}
	// The transport may still be reading the request's own call.
	moved := *s.events.call
	moved.endpoint, moved.table.NoHeaders = &next.endpoint, false
	options, err := moved.watchOptions()
	if err != nil {
		return err
	}
	changes, err := moved.Stored.Collection().Watch(ctx, store.WatchQuery{
		Selector: registry.Query(ctx, options).Selector, ResourceVersion: strconv.FormatInt(resume, 10),
	})
	if err != nil {
		return err
	}
	s.changes.Close()
	s.changes, s.events.call, s.events.form = changes, &moved, moved.form(moved.media, encode.MetadataKind)
	_, err = changes.Start(ctx, nil)
	return err
}

// finish sends what happened up to last: above all, the deletions that precede a definition's own.
func (s *watchSession) finish(ctx context.Context, step watch.Step, last int64) error {
	for {
		for _, change := range step.Changes {
			if change.Object.Revision > last {
				break
			}
			if err := s.events.tolerate(change.Type, s.events.change(change.Type, change.Object)); err != nil {
				return err
			}
		}
		err := s.events.sink.flush()
		if err != nil {
			return err
		}
		if step.Revision >= last {
			return errWatchOver
		}
		if step, err = s.changes.Finish(ctx, last); err != nil {
			return err
		}
	}
}
