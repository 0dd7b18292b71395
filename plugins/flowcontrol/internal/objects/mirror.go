package objects

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// retryPause separates a failed list or watch from the next.
const retryPause = 250 * time.Millisecond

// mirror is a copy of one resource's objects, which are never modified.
type mirror[T metav1.Object] struct {
	client   *client
	resource string
	// changed is called, without the lock, after each change.
	changed func()

	mu sync.Mutex
	// revision is that of the last list or event, or 0 before the first list.
	revision int64
	objects  map[string]T
	// standIns are the built-in objects that this process has never seen stored.
	standIns map[string]T
}

func newMirror[T metav1.Object](c *client, resource string, builtIn []T, changed func()) *mirror[T] {
	m := &mirror[T]{client: c, resource: resource, changed: changed, objects: map[string]T{}, standIns: map[string]T{}}
	for _, object := range builtIn {
		m.standIns[object.GetName()] = object
	}
	return m
}

func revisionOf(version string) int64 {
	revision, _ := strconv.ParseInt(version, 10, 64) // The host's versions are numbers.
	return revision
}

// stored returns the objects by name.
func (m *mirror[T]) stored() map[string]T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.objects)
}

// effective adds to the stored objects the mandatory ones that are missing, and the suggested ones
// that are yet to be made.
func (m *mirror[T]) effective(mandatory []T) []T {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := maps.Clone(m.standIns)
	for _, object := range mandatory {
		all[object.GetName()] = object
	}
	maps.Copy(all, m.objects)
	return slices.Collect(maps.Values(all))
}

func (m *mirror[T]) position() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.revision
}

// list brings the mirror up to the present.
func (m *mirror[T]) list(ctx context.Context) error {
	type list struct {
		Metadata metav1.ListMeta `json:"metadata"`
		Items    []T             `json:"items"`
	}
	answer, err := exchange[list, struct{}](ctx, m.client, http.MethodGet, m.resource, nil)
	if isUnreadable(err) {
		return m.listReadable(ctx)
	} else if err != nil {
		return err
	}
	m.replace(answer.Metadata.ResourceVersion, answer.Items)
	return nil
}

func (m *mirror[T]) replace(version string, objects []T) {
	m.update(version, func() {
		clear(m.objects)
		for _, object := range objects {
			m.put(object)
		}
	})
}

func (m *mirror[T]) put(object T) {
	m.objects[object.GetName()] = object
	delete(m.standIns, object.GetName())
}

// update skips what is not news, since lists and the watch overtake each other.
func (m *mirror[T]) update(version string, change func()) {
	revision := revisionOf(version)
	m.mu.Lock()
	news := revision > m.revision
	if news {
		m.revision = revision
		change()
	}
	m.mu.Unlock()
	if news {
		m.changed()
	}
}

// follow keeps the mirror current until ctx ends.
func (m *mirror[T]) follow(ctx context.Context, logger hclog.Logger) {
	for {
		err := m.watch(ctx)
		for ; err != nil; err = m.list(ctx) {
			logger.Debug("listing again", "resource", m.resource, "reason", err)
			select {
			case <-ctx.Done():
				return
			case <-time.After(retryPause):
			}
		}
	}
}

// watch always ends with an error.
func (m *mirror[T]) watch(ctx context.Context) error {
	return m.events(ctx, "resourceVersion="+strconv.FormatInt(m.position(), 10), func(kind string, object T) bool {
		m.update(object.GetResourceVersion(), func() {
			if kind == "DELETED" || isStandIn(object) {
				delete(m.objects, object.GetName())
			} else {
				m.put(object)
			}
		})
		return true
	})
}

// listReadable is list for when a stored value can't be decoded, which only a watch can pass over.
func (m *mirror[T]) listReadable(ctx context.Context) error {
	var readable []T
	return m.events(ctx, "sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true", func(kind string, object T) bool {
		if kind == "ADDED" && !isStandIn(object) {
			readable = append(readable, object)
		}
		complete := kind == "BOOKMARK" && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
		if complete {
			m.replace(object.GetResourceVersion(), readable)
		}
		return !complete
	})
}

// isStandIn is true of what the host sends for a value that can't be decoded, which counts as absent.
func isStandIn(object metav1.Object) bool {
	return object.GetUID() == "" && object.GetAnnotations()["bulkhead.internal/unreadable"] != ""
}

// events watches until take returns false, or else ends with an error.
func (m *mirror[T]) events(ctx context.Context, query string, take func(kind string, object T) bool) error {
	stream, err := m.client.open(ctx, http.MethodGet, m.resource+"?watch=true&standInForUnreadable=true&"+query, nil)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	for events := json.NewDecoder(stream); ; {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		if err := events.Decode(&event); errors.Is(err, io.EOF) {
			return errors.New("the watch has ended")
		} else if err != nil {
			return err
		}
		if event.Type == "ERROR" {
			return errors.New(string(event.Object))
		}
		var object T
		if err := json.Unmarshal(event.Object, &object); err != nil {
			return err
		}
		if !take(event.Type, object) {
			return nil
		}
	}
}
