package traffic

import (
	"context"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

const (
	// A watch with this timeout gets its last bookmark after a second. Its client leaves before the end.
	roamingTimeout = "3"
	longestStay    = 2500 * time.Millisecond
)

// watcher follows a scope over any number of watches, as an informer does.
type watcher struct {
	scope    string
	position atomic.Int64
	resumed  bool
	// leavesAfter, if set, is how many events it takes from one watch. It also leaves after a bookmark.
	leavesAfter int
	// stalled, if set, keeps it from reading events until it is closed.
	stalled <-chan struct{}
}

// follow stays on one host, and must see everything.
func (t *Traffic) follow(host int, resource string, after int64, stalled <-chan struct{}) {
	w, client := &watcher{scope: resource, stalled: stalled}, t.Client(host)
	w.position.Store(after)
	t.followers = append(t.followers, w)
	t.watchers.Go(func() {
		for t.ctx.Err() == nil {
			w.watch(t.ctx, client)
		}
	})
}

// roam keeps leaving its watch, to resume on any host, and at times from further back.
func (t *Traffic) roam(scope string, after int64, leavesAfter int, random *rand.Rand) {
	w := &watcher{scope: scope, leavesAfter: leavesAfter}
	w.position.Store(after)
	var clients []*Client
	for host := range t.hosts {
		clients = append(clients, t.Client(host))
	}
	t.watchers.Go(func() {
		for t.ctx.Err() == nil {
			before := w.position.Load()
			ctx, cancel := context.WithTimeout(t.ctx, longestStay)
			w.watch(ctx, clients[random.IntN(len(clients))])
			cancel()
			if random.IntN(4) == 0 {
				w.position.Store(before)
			}
		}
	})
}

// watch records one watch, and lists again if it has expired.
func (w *watcher) watch(ctx context.Context, c *Client) {
	log := c.traffic.recorder.Watch(history.Watch{Client: c.id, Host: c.host, Scope: w.scope, After: w.position.Load(), Resumed: w.resumed})
	ending, err := w.receive(ctx, c, log)
	// The deadline is read as well, since a stalled machine can let the server's timeout arrive first.
	if deadline, limited := ctx.Deadline(); ctx.Err() != nil || limited && time.Now().After(deadline) {
		ending, err = history.Left, nil
	} else if apierrors.IsResourceExpired(err) {
		ending = history.Expired
	}
	log.End(ending, err)
	w.resumed = ending != history.Expired
	switch ending {
	case history.Left:
	case history.Expired:
		w.position.Store(max(w.position.Load(), c.List(history.ResourceOf(w.scope)).Revision))
	default:
		retry.Sleep(ctx, beat)
	}
}

func (w *watcher) receive(ctx context.Context, c *Client, log history.WatchLog) (history.Ending, error) {
	request := c.collection("GET", w.scope).MaxRetries(0).Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", strconv.FormatInt(w.position.Load(), 10))
	if w.leavesAfter > 0 {
		request.Param("timeoutSeconds", roamingTimeout)
	}
	if w.scope != history.ResourceOf(w.scope) {
		request.Param("fieldSelector", "metadata.name="+nameOf(w.scope))
	}
	events, err := request.Watch(ctx)
	if err != nil {
		return history.Unopened, err
	}
	defer events.Stop()
	if w.stalled != nil {
		select {
		case <-w.stalled:
		case <-ctx.Done():
		}
	}
	taken := 0
	for event := range events.ResultChan() {
		if event.Type == watch.Error {
			return history.Broken, apierrors.FromObject(event.Object)
		}
		objects, revision := contents(event.Object)
		if event.Type == watch.Bookmark {
			log.Event(history.Event{Bookmark: true, Object: history.Object{Revision: revision}})
		} else {
			objects[0].Deleted = event.Type == watch.Deleted
			log.Event(history.Event{Object: objects[0]})
		}
		w.position.Store(revision)
		if taken++; w.leavesAfter > 0 && (taken == w.leavesAfter || event.Type == watch.Bookmark) {
			return history.Left, nil
		}
	}
	return history.Broken, errors.New("the stream ended")
}
