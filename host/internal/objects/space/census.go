package space

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

const (
	// patience is how long after its start a count is waited for. It goes on without those who asked.
	patience     = time.Second
	countTimeout = 10 * time.Minute
	// restFactor times a scan's duration passes before the next, so scans take 2% of the time at most.
	restFactor = 50
)

// Resource is the current objects of one resource, without their history.
type Resource struct {
	// Name is as in "pods" and "deployments.apps".
	Name    string `json:"name"`
	Objects int64  `json:"objects"`
	Bytes   int64  `json:"bytes"`
}

// census counts each resource's objects, and costs nothing until someone asks. It scans the store
// once, and from then on replays the events since the last question. It scans again only if those
// are gone or outnumber the objects. A watch that stayed open would tax every write instead.
type census struct {
	store  storage.Store
	layout *stored.Layout

	mu sync.Mutex
	// counting is closed when the count that began then has ended, and is nil between counts.
	counting  chan struct{}
	began     time.Time
	resources []Resource
	counted   time.Time

	// These belong to the count that is running. tally is as of revision, or only roughly right if that is 0.
	tally     tally
	revision  int64
	restUntil time.Time
}

// tally is keyed by the prefix of a resource's keys.
type tally map[string]Resource

func (t tally) add(prefix string, objects, bytes int) {
	if prefix != "" {
		t[prefix] = Resource{Objects: t[prefix].Objects + int64(objects), Bytes: t[prefix].Bytes + int64(bytes)}
	}
}

// largestFirst adds up prefixes that share a name, as a CRD's can with a built-in resource's.
func (t tally) largestFirst(layout *stored.Layout) []Resource {
	byName := map[string]Resource{}
	for prefix, counted := range t {
		if name := layout.Name(prefix); counted.Objects > 0 {
			byName[name] = Resource{name, byName[name].Objects + counted.Objects, byName[name].Bytes + counted.Bytes}
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b Resource) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Name, b.Name))
	})
}

// latest has the largest first. Its time is zero before the first count.
func (c *census) latest() ([]Resource, time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.resources, c.counted
}

// keepUp comes before a compaction, which would otherwise cost the next count a scan.
func (c *census) keepUp(ctx context.Context) {
	if _, counted := c.latest(); !counted.IsZero() {
		c.refresh(ctx)
	}
}

func (c *census) refresh(ctx context.Context) {
	c.mu.Lock()
	if c.counting == nil {
		c.counting, c.began = make(chan struct{}), time.Now()
		go c.count(context.WithoutCancel(ctx))
	}
	counting, until := c.counting, c.began.Add(patience)
	c.mu.Unlock()
	select {
	case <-counting:
	case <-ctx.Done():
	case <-time.After(time.Until(until)):
	}
}

// count leaves the last figures standing if it fails. Their time shows that.
func (c *census) count(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, countTimeout)
	defer cancel()
	current := c.update(ctx)
	resources := c.tally.largestFirst(c.layout)
	c.mu.Lock()
	defer c.mu.Unlock()
	if current {
		c.resources, c.counted = resources, c.began
	}
	close(c.counting)
	c.counting = nil
}

// update reports whether it brought the tally up to date.
func (c *census) update(ctx context.Context) bool {
	current, err := c.store.Revision(ctx)
	if err != nil {
		return false
	}
	var objects int64
	for _, resource := range c.tally {
		objects += resource.Objects
	}
	resting := time.Now().Before(c.restUntil)
	if behind := current - c.revision; c.revision > 0 && behind >= 0 && (behind <= objects || resting) {
		if err := c.follow(ctx, current); !errors.Is(err, storage.ErrCompacted) {
			return err == nil
		}
	}
	return !resting && c.scan(ctx) == nil
}

func (c *census) follow(ctx context.Context, last int64) error {
	return replay(ctx, c.store, storage.Prefix(c.layout.Root()), c.revision, last, func(batch storage.Batch) bool {
		for _, event := range batch.Events {
			prefix := c.layout.PrefixOf(event.Key)
			if event.PreviousRevision != 0 {
				c.tally.add(prefix, -1, -len(event.Previous))
			}
			if !event.Deleted {
				c.tally.add(prefix, 1, len(event.Value))
			}
		}
		c.revision = batch.Revision
		return true
	})
}

// scan reads on at a newer revision if a compaction overtakes it, since a full store has many.
func (c *census) scan(ctx context.Context) error {
	began, found := time.Now(), tally{}
	request := storage.RangeRequest{Span: storage.Prefix(c.layout.Root())}
	var revision int64
	for whole := true; ; whole = false {
		err := c.store.Range(ctx, request, func(page storage.Page) error {
			for _, item := range page.Items {
				found.add(c.layout.PrefixOf(item.Key), 1, len(item.Value))
			}
			if revision = page.Revision; len(page.Items) > 0 {
				request.Span = request.Span.After(page.Items[len(page.Items)-1].Key)
			}
			return nil
		})
		if errors.Is(err, storage.ErrCompacted) && ctx.Err() == nil {
			continue
		}
		if err != nil {
			return err
		}
		if !whole {
			revision = 0
		}
		c.tally, c.revision, c.restUntil = found, revision, time.Now().Add(restFactor*time.Since(began))
		return nil
	}
}
