package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	firstRetry = 10 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// Mirror is a live copy of the objects in a collection, whose names must be unique within it.
// It holds an empty object in place of one that is Unreadable.
type Mirror[T Object] struct {
	client     *Client
	collection string
	selector   url.Values
	listeners  []func(before, after *T)
	synced     chan struct{}
	// revision is where the next watch resumes. It is empty when that must start over.
	revision string

	mutex   sync.RWMutex
	objects map[string]*T
}

// NewMirror is empty until it runs. selector may be nil.
func NewMirror[T Object](client *Client, collection string, selector url.Values) *Mirror[T] {
	return &Mirror[T]{client: client, collection: collection, selector: selector, synced: make(chan struct{}), objects: map[string]*T{}}
}

// Named selects one object.
func Named(name string) url.Values { return url.Values{"fieldSelector": {"metadata.name=" + name}} }

// OnChange adds a listener, before Run. It hears of each change in turn, once Get shows it, and
// must not block. An object that does not exist is nil.
func (m *Mirror[T]) OnChange(listener func(before, after *T)) {
	m.listeners = append(m.listeners, listener)
}

// Await returns once the mirror has been filled, and its listeners have heard of all that it holds.
func (m *Mirror[T]) Await(ctx context.Context) error {
	select {
	case <-m.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Get returns nil if there is no such object. The caller must not modify one.
func (m *Mirror[T]) Get(name string) *T {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	return m.objects[name]
}

// List returns the objects in no order.
func (m *Mirror[T]) List() []*T {
	m.mutex.RLock()
	defer m.mutex.RUnlock()
	return slices.Collect(maps.Values(m.objects))
}

// Run keeps the mirror current until ctx ends.
func (m *Mirror[T]) Run(ctx context.Context) {
	for pause := firstRetry; ; pause = min(2*pause, lastRetry) {
		began := time.Now()
		err := m.watch(ctx)
		if HasCode(err, http.StatusGone) {
			m.revision = ""
		}
		if time.Since(began) > lastRetry {
			pause = firstRetry
		}
		if pause == lastRetry && ctx.Err() == nil {
			m.client.logger.Warn("cannot watch", "collection", m.collection, "error", err)
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

func (m *Mirror[T]) watch(ctx context.Context) error {
	query := url.Values{"watch": {"true"}, "allowWatchBookmarks": {"true"}, "standInForUnreadable": {"true"}, "resourceVersion": {m.revision}}
	maps.Copy(query, m.selector)
	// initial gathers the current objects, so that readers never see half of them.
	var initial map[string]*T
	if m.revision == "" {
		initial = map[string]*T{}
		query.Set("sendInitialEvents", "true")
		query.Set("resourceVersionMatch", "NotOlderThan")
	}
	body, err := m.client.send(ctx, http.MethodGet, m.collection+"?"+query.Encode(), "", nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }() // It was only read.

	for decoder := json.NewDecoder(body); ; {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := decoder.Decode(&event); err != nil {
			if errors.Is(err, io.EOF) {
				return errors.New("the watch has ended")
			}
			return err
		}
		if event.Type == "ERROR" {
			status := &Status{}
			return errors.Join(json.Unmarshal(event.Object, status), status)
		}
		object := new(T)
		if err := json.Unmarshal(event.Object, object); err != nil {
			return err
		}
		meta := (*object).Meta()
		switch {
		case initial != nil && event.Type != "BOOKMARK":
			initial[meta.Name] = object
			continue
		case initial != nil && !bytes.Contains(event.Object, []byte(`"k8s.io/initial-events-end"`)):
			continue
		case initial != nil:
			m.replace(initial)
			initial = nil
		case event.Type == "DELETED":
			m.set(meta.Name, nil)
		case event.Type != "BOOKMARK":
			m.set(meta.Name, object)
		}
		m.revision = meta.ResourceVersion
	}
}

func (m *Mirror[T]) set(name string, after *T) {
	m.mutex.Lock()
	before := m.objects[name]
	if m.objects[name] = after; after == nil {
		delete(m.objects, name)
	}
	m.mutex.Unlock()
	m.tell(before, after)
}

func (m *Mirror[T]) replace(objects map[string]*T) {
	m.mutex.Lock()
	old := m.objects
	m.objects = objects
	m.mutex.Unlock()
	for name, after := range objects {
		m.tell(old[name], after)
	}
	for name, before := range old {
		if objects[name] == nil {
			m.tell(before, nil)
		}
	}
	select {
	case <-m.synced:
	default:
		close(m.synced)
	}
}

func (m *Mirror[T]) tell(before, after *T) {
	for _, listener := range m.listeners {
		listener(before, after)
	}
}
