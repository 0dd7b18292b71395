package store

import (
	"context"
	"encoding/json"
	"errors"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// RemoteCodec is a codec that may call another server, which may be slow or dead. Lists decode
// through it in batches, and feeds, which all watchers wait on, never use it.
type RemoteCodec interface {
	Codec
	// DecodeAll is Decode for many values in one call. A value that is itself to blame gives nil.
	DecodeAll(values [][]byte) ([]runtime.Object, error)
}

// ConversionError is a codec's failure for which the stored value is not to blame.
type ConversionError struct{ Cause error }

func (e *ConversionError) Error() string { return e.Cause.Error() }

func (e *ConversionError) Unwrap() error { return e.Cause }

// batchItems bounds one call of DecodeAll.
const batchItems = 500

// batch decodes a page's items when the first is needed, so a list that the memo covers calls nobody.
type batch struct {
	codec RemoteCodec
	items []cache.Item
	// decoded holds the objects of the items from first on.
	first   int
	decoded []runtime.Object
}

// newBatch is nil where decoding is local.
func (c *Collection) newBatch(items []cache.Item) *batch {
	if codec, ok := c.kind.Codec.(RemoteCodec); ok {
		return &batch{codec: codec, items: items}
	}
	return nil
}

// Batched reports whether the entry shares its decoding with others, so that they must be decoded
// one after another.
func (e Entry) Batched() bool { return e.batch != nil }

// batched is Decode for an entry that has a batch.
func (c *Collection) batched(entry Entry) (runtime.Object, error) {
	b := entry.batch
	if entry.position < b.first || entry.position >= b.first+len(b.decoded) {
		var values [][]byte
		for _, item := range b.items[entry.position:min(entry.position+batchItems, len(b.items))] {
			opened, err := c.Open(item.Item)
			if _, closed := errors.AsType[*ClosedError](err); closed {
				return nil, err
			}
			values = append(values, opened.Value) // That of a damaged item is empty, and so decodes to nil.
		}
		decoded, err := b.codec.DecodeAll(values)
		if err != nil {
			return nil, err
		}
		b.first, b.decoded = entry.position, decoded
	}
	object := b.decoded[entry.position-b.first]
	if object == nil {
		return c.Decode(entry.Item)
	}
	if err := stamp(object, entry.Item); err != nil {
		return nil, err
	}
	if c.kind.OnRead != nil {
		c.kind.OnRead(object)
	}
	return object, nil
}

// splitFilter leaves a remote codec's feed only the part of filter that keys decide. late is then
// the whole filter, for the watcher to apply, and otherwise nil.
func (c *Collection) splitFilter(filter watch.Filter) (early watch.Filter, late *watch.Filter) {
	if _, remote := c.kind.Codec.(RemoteCodec); !remote || !filter.NeedsValues() {
		return filter, nil
	}
	return watch.Filter{Prefix: filter.Prefix, Key: filter.Key}, &filter
}

// attributeForm lets the watchers of one event share a successful conversion, and retry a failed one.
type attributeForm struct{ collection *Collection }

func (f attributeForm) Encode(item storage.Item) ([]byte, error) {
	attributes, err := f.collection.describe(item)
	if err != nil {
		return nil, err
	}
	return json.Marshal(attributes)
}

// refine applies the late part of the watch's filter.
func (w *Watch) refine(ctx context.Context, changes []watch.Change) ([]watch.Change, error) {
	if w.late == nil {
		return w.rejudge(changes)
	}
	return watch.Refine(changes, func(version *watch.Version) (bool, error) {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		encoded, err := version.Encoded(attributeForm{w.collection})
		if err != nil {
			return false, err
		}
		var attributes watch.Attributes
		err = json.Unmarshal(encoded, &attributes)
		return w.late.Matches(attributes), err
	})
}
