package verbs

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/fields"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/flowstage"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/cachefallback"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

const (
	bookmarkInterval = time.Minute
	// The last bookmark comes this long before the timeout, so that the next watch starts from it.
	lastBookmarkLead = 2 * time.Second
)

func (c *call) watch() error {
	options, err := c.watchOptions()
	if err != nil {
		return err
	}
	if c.media.StreamSerializer == nil {
		return respond.NotAcceptable(streamTypes(c.Model.Serializers.SupportedMediaTypes()))
	}
	c.media.Pretty = false

	ctx, cancel := context.WithTimeout(c.ctx, c.watchTimeout(options))
	defer cancel()
	go func(over <-chan struct{}) {
		select {
		case <-c.options.Draining:
			cancel()
		case <-over:
		}
	}(ctx.Done())
	// Access control reads the host's own watches. A frozen cache would leave a deleted right in force.
	if identity.IsHost(ctx) {
		ctx = cachefallback.Bypass(ctx)
	}
	fromNow := options.ResourceVersion == "" || options.ResourceVersion == "0"
	changes, err := c.Stored.Collection().Watch(ctx, store.WatchQuery{
		Selector:        registry.Query(ctx, options).Selector,
		ResourceVersion: options.ResourceVersion,
		InitialEvents:   ptr.Deref(options.SendInitialEvents, fromNow),
	})
	if err != nil {
		return err
	}

	session := watchSession{
		changes:     changes,
		started:     flowstage.Starting(ctx),
		bookmarks:   options.AllowWatchBookmarks,
		markInitial: options.AllowWatchBookmarks && ptr.Deref(options.SendInitialEvents, false),
	}
	defer func() { session.changes.Close() }()
	c.streamEvents(ctx, session.markInitial, func(ctx context.Context, sink eventSink) {
		session.events = &eventWriter{call: c, form: c.form(c.media, encode.MetadataKind), sink: sink}
		if c.options.WatchEvents != nil {
			session.events.count = c.options.WatchEvents(c.GroupVersionResource())
		}
		err := session.run(ctx)
		if ctx.Err() == nil && !errors.Is(err, errWatchOver) {
			session.events.fail(err)
		}
	})
	return nil
}

func (c *call) refuseWatch() error {
	return apierrors.NewMethodNotSupported(c.GroupVersionResource().GroupResource(), "watch")
}

// watchOptions folds the name in a legacy /watch/ path into the selector.
func (c *call) watchOptions() (*metainternal.ListOptions, error) {
	options, err := c.listOptions()
	if err != nil || c.name == "" {
		return options, err
	}
	if options.FieldSelector == nil || options.FieldSelector.Empty() {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", c.name)
	}
	if name, _ := options.FieldSelector.RequiresExactMatch("metadata.name"); name != c.name {
		return nil, apierrors.NewBadRequest("fieldSelector metadata.name doesn't match requested name")
	}
	return options, nil
}

// watchTimeout is spread at random, so that watches opened together don't all end together.
func (c *call) watchTimeout(options *metainternal.ListOptions) time.Duration {
	if seconds := ptr.Deref(options.TimeoutSeconds, 0); seconds != 0 {
		return time.Duration(min(max(seconds, 0), math.MaxInt32)) * time.Second
	}
	return time.Duration(float64(c.options.MinWatchTimeout) * (1 + rand.Float64()))
}

type watchSession struct {
	changes *store.Watch
	events  *eventWriter
	// started gives the watch's seats back to flow control.
	started func()
	// markInitial ends the initial events with an annotated bookmark.
	bookmarks, markInitial bool
}

// run sends events until ctx ends or something fails.
func (s *watchSession) run(ctx context.Context) error {
	revision, err := s.changes.Start(ctx, func(entry store.Entry) error {
		return s.events.tolerate(apiwatch.Added, s.events.initial(entry))
	})
	if err == nil && s.markInitial {
		err = s.events.bookmark(revision, true)
	}
	s.started()
	due := make(chan struct{}, 1)
	timer := time.AfterFunc(math.MaxInt64, func() { nudge(due) })
	defer timer.Stop()
	s.scheduleBookmark(ctx, timer)

	for err == nil {
		stop, served := s.wakeWhenSuperseded(due), s.events.endpoint
		for err == nil && s.events.endpoint == served {
			err = s.forward(ctx, due, timer)
		}
		stop()
	}
	return err
}

// forward flushes what was sent, and sends what comes next: changes, and a bookmark if one is due.
func (s *watchSession) forward(ctx context.Context, due <-chan struct{}, timer *time.Timer) error {
	if err := s.events.sink.flush(); err != nil {
		return err
	}
	step, err := s.changes.Next(ctx, due)
	if err != nil {
		return err
	}
	if s.superseded() {
		s.scheduleBookmark(ctx, timer)
		return s.moveOn(ctx, step)
	}
	for _, change := range step.Changes {
		if err := s.events.tolerate(change.Type, s.events.change(change.Type, change.Object)); err != nil {
			return err
		}
	}
	if !step.Woken || !s.bookmarks {
		return nil
	}
	s.scheduleBookmark(ctx, timer)
	return s.events.bookmark(step.Revision, false)
}

func (s *watchSession) scheduleBookmark(ctx context.Context, timer *time.Timer) {
	deadline, _ := ctx.Deadline()
	if wait := min(bookmarkInterval, time.Until(deadline)-lastBookmarkLead); s.bookmarks && wait > 0 {
		timer.Reset(wait)
	}
}
