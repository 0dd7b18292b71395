package verbs

import (
	"bytes"
	"strconv"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
)

// eventWriter encodes one watch's events.
type eventWriter struct {
	*call
	// form is nil for Tables, which are made for each watcher.
	form  *encode.Form
	sink  eventSink
	count func()
	// Scratch space, so that an event costs each watcher no allocation.
	object, frame [][]byte
	encoder       watch.Encoder
}

func (e *eventWriter) initial(entry store.Entry) error {
	if e.form == nil {
		object, err := e.Stored.Collection().Object(entry)
		if err != nil {
			return err
		}
		return e.sendWhole(apiwatch.Added, object)
	}
	body, err := e.memo.ListedBody(e.form, entry)
	if err != nil {
		return err
	}
	e.object = e.form.AppendObject(e.object[:0], body)
	return e.send(apiwatch.Added)
}

func (e *eventWriter) change(kind apiwatch.EventType, version *watch.Version) error {
	if e.form == nil {
		object, err := e.Stored.Collection().Decode(version.Item)
		if err != nil {
			return err
		}
		return e.sendWhole(kind, object)
	}
	if form := (encode.EventForm{Form: e.form, Type: kind}); e.encoder != form {
		e.encoder = form
	}
	frame, err := version.Encoded(e.encoder)
	if err != nil {
		return err
	}
	e.frame = append(e.frame[:0], frame)
	return e.sendFrame()
}

func (e *eventWriter) bookmark(revision int64, endsInitial bool) error {
	object := e.New()
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	metadata.SetResourceVersion(strconv.FormatInt(revision, 10))
	if endsInitial {
		metadata.SetAnnotations(map[string]string{metav1.InitialEventsAnnotationKey: "true"})
	}
	return e.sendWhole(apiwatch.Bookmark, object)
}

// fail tells the client why its watch ends, if it can still be reached.
func (e *eventWriter) fail(cause error) {
	if err := e.sendWhole(apiwatch.Error, respond.Status(cause)); err == nil {
		_ = e.sink.flush()
	}
}

func (e *eventWriter) sendWhole(kind apiwatch.EventType, object runtime.Object) error {
	data, err := encode.Whole(e.ctx, e.Resource, e.media, &e.table, object)
	if err != nil {
		return err
	}
	// Only the first Table of a watch names its columns.
	e.table.NoHeaders = true
	if e.media.EncodesAsText {
		data = bytes.TrimSuffix(data, []byte("\n"))
	}
	e.object = append(e.object[:0], data)
	return e.send(kind)
}

func (e *eventWriter) send(kind apiwatch.EventType) error {
	e.frame = encode.AppendEvent(e.frame[:0], !e.media.EncodesAsText, kind, e.object)
	return e.sendFrame()
}

func (e *eventWriter) sendFrame() error {
	if e.count != nil {
		e.count()
	}
	err := e.sink.send(e.frame)
	clear(e.object) // An idle watch must not pin its last object.
	clear(e.frame)
	return err
}
