package encode

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// holdBytes is how much of a list is gathered before any is sent. A list that fits can still fail
// with a Status; a longer one streams.
const holdBytes = 4 << 20

// BrokenError is a failure after the response's header was sent. Only aborting it tells the client.
type BrokenError struct{ Cause error }

func (e *BrokenError) Error() string {
	return fmt.Sprintf("a list broke off while it was being sent: %v", e.Cause)
}

func (e *BrokenError) Unwrap() error { return e.Cause }

// List answers with listing in form.
func (m *Memo) List(w http.ResponseWriter, r *http.Request, form *Form, listing *store.Listing) error {
	l := listWriter{memo: m, form: form, listing: listing, w: w, r: r}
	write := l.writeJSON
	if form.protobuf {
		write = l.writeProtobuf
	}
	err := write(r.Context())
	if l.stream == nil {
		return err
	}
	defer l.stream.Release()
	if err == nil {
		err = l.stream.Close()
	}
	if err != nil {
		return &BrokenError{Cause: err}
	}
	return nil
}

type listWriter struct {
	memo    *Memo
	form    *Form
	listing *store.Listing
	w       http.ResponseWriter
	r       *http.Request
	// stream is nil until the header has been sent.
	stream *respond.Joiner
}

func (l *listWriter) begin(parts ...respond.Part) error {
	l.stream = respond.Join(l.w, l.form.MediaType(), respond.AcceptsGzip(l.r))
	return l.stream.Write(parts...)
}

// end writes the last parts, which are all of them if the list has not begun to stream.
func (l *listWriter) end(parts ...respond.Part) error {
	if l.stream != nil {
		return l.stream.Write(parts...)
	}
	respond.Parts(l.w, l.r, l.form.MediaType(), parts)
	return nil
}

func text(format string, values ...any) respond.Part {
	return respond.Plain(fmt.Appendf(nil, format, values...))
}

var comma = respond.Plain([]byte(","))

// writeJSON puts the metadata of a streamed list after its items, since the continue token is only
// known by then.
func (l *listWriter) writeJSON(ctx context.Context) error {
	held := []respond.Part{text(`%s"items":[`, l.form.listHead)}
	// Members are in kube-apiserver's order, which for custom resources is the alphabet's.
	alphabetical := l.form.resource.Unstructured() && !l.form.metadataOnly()
	if alphabetical {
		held[0] = text(`{"apiVersion":%q,"items":[`, l.form.kind.GroupVersion())
	}
	size := 0
	metadata, err := l.memo.scan(ctx, l.form, l.listing, func(next stretch) (err error) {
		if l.stream != nil {
			return l.stream.Write(comma, next.Part)
		}
		if size > 0 {
			held = append(held, comma)
		}
		held, size = append(held, next.Part), size+next.Size()
		if size > holdBytes {
			err, held = l.begin(held...), nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if alphabetical {
		return l.endAlphabetically(held, metadata)
	}
	member, err := json.Marshal(metadata)
	switch {
	case err != nil:
		return err
	case l.stream != nil:
		return l.end(text(`],"metadata":%s}`+"\n", member))
	case size == 0 && l.form.metadataOnly():
		// kube-apiserver's empty metadata lists have null for their items.
		return l.end(text(`%s"metadata":%s,"items":null}`+"\n", l.form.listHead, member))
	}
	held[0] = text(`%s"metadata":%s,"items":[`, l.form.listHead, member)
	return l.end(append(held, text("]}\n"))...)
}

// endAlphabetically writes the parts that are still held, and what follows the items.
func (l *listWriter) endAlphabetically(held []respond.Part, metadata metav1.ListMeta) error {
	member, err := json.Marshal(struct {
		Continue        string `json:"continue"`
		Remaining       *int64 `json:"remainingItemCount,omitempty"`
		ResourceVersion string `json:"resourceVersion"`
	}{metadata.Continue, metadata.RemainingItemCount, metadata.ResourceVersion})
	if err != nil {
		return err
	}
	return l.end(append(held, text(`],"kind":%q,"metadata":%s}`+"\n", l.form.resource.ListKind, member))...)
}

// writeProtobuf must know the list's size before its first item. Runs that the memo shares cost
// nothing to keep; past holdBytes of others it only counts, and then reads that tail a second time.
func (l *listWriter) writeProtobuf(ctx context.Context) error {
	var (
		held               = []respond.Part{respond.Plain(l.form.listHead), {}}
		size, unshared     int
		tailKey            string
		tailCount, tailLen int
	)
	metadata, err := l.memo.scan(ctx, l.form, l.listing, func(next stretch) error {
		size += next.Size()
		if !next.shared {
			unshared += next.Footprint()
		}
		if unshared <= holdBytes {
			held = append(held, next.Part)
			return nil
		}
		tailKey, tailCount, tailLen = cmp.Or(tailKey, next.firstKey), tailCount+next.count, tailLen+next.Size()
		return nil
	})
	if err != nil {
		return err
	}
	head, err := l.protobufHead(metadata, size)
	if err != nil {
		return err
	}
	held[1] = respond.Plain(head)
	if size <= holdBytes && tailCount == 0 {
		return l.end(append(held, respond.Plain(envelopeTail))...)
	}

	if err := l.begin(held...); err != nil {
		return err
	}
	if tailCount > 0 {
		_, err = l.memo.scan(ctx, l.form, l.listing.Tail(tailKey, int64(tailCount)), func(next stretch) error {
			tailLen -= next.Size()
			return l.stream.Write(next.Part)
		})
		if err != nil {
			return err
		}
	}
	if tailLen != 0 {
		return fmt.Errorf("the list's size changed by %d bytes between two readings of one revision", -tailLen)
	}
	return l.end(respond.Plain(envelopeTail))
}

// protobufHead is all that lies between the envelope's kind and the first item.
func (l *listWriter) protobufHead(metadata metav1.ListMeta, itemsSize int) ([]byte, error) {
	member, err := metadata.Marshal()
	head := stored.AppendFieldHead(nil, stored.MessageField, fieldSize(len(member))+itemsSize)
	return stored.AppendField(head, stored.MetadataField, member), err
}
