package render

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/store"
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
		err = l.stream.Flush()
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
	stream *respond.Stream
}

func (l *listWriter) begin(pieces ...[]byte) error {
	l.stream = respond.Begin(l.w, http.StatusOK, l.form.MediaType(), respond.AcceptsGzip(l.r))
	return l.stream.Write(pieces...)
}

var comma = []byte(",")

// writeJSON puts the metadata of a streamed list after its items, since the continue token is only
// known by then.
func (l *listWriter) writeJSON(ctx context.Context) error {
	pieces := [][]byte{l.form.listHead, nil, []byte(`"items":[`)}
	const metadataPiece = 1
	// Members are in kube-apiserver's order, which for custom resources is the alphabet's.
	alphabetical := l.form.resource.Unstructured() && !l.form.metadataOnly()
	if alphabetical {
		pieces[0] = fmt.Appendf(nil, `{"apiVersion":%q,`, l.form.kind.GroupVersion())
	}
	var (
		separator []byte
		size      int
	)
	metadata, err := l.listing.Scan(ctx, func(entry store.Entry) error {
		body, _, err := l.memo.ListedBody(l.form, entry)
		if err != nil {
			return err
		}
		if l.stream != nil {
			return l.stream.Write(comma, body)
		}
		pieces, separator, size = append(pieces, separator, body), comma, size+len(body)
		if size > holdBytes {
			err, pieces = l.begin(pieces...), nil
		}
		return err
	})
	if err != nil {
		return err
	}
	if alphabetical {
		return l.endAlphabetically(pieces, metadata)
	}
	member, err := json.Marshal(metadata)
	if err != nil {
		return err
	}
	if l.stream != nil {
		return l.stream.Write([]byte(`],"metadata":`), member, []byte("}\n"))
	}
	pieces[metadataPiece] = fmt.Appendf(nil, `"metadata":%s,`, member)
	pieces = append(pieces, []byte("]}\n"))
	if size == 0 && l.form.metadataOnly() {
		// kube-apiserver's empty metadata lists have null for their items.
		pieces = append(pieces[:metadataPiece+1], []byte(`"items":null}`+"\n"))
	}
	respond.Bytes(l.w, l.r, http.StatusOK, l.form.MediaType(), pieces...)
	return nil
}

// endAlphabetically writes the pieces that are still held, and what follows the items.
func (l *listWriter) endAlphabetically(held [][]byte, metadata metav1.ListMeta) error {
	member, err := json.Marshal(struct {
		Continue        string `json:"continue"`
		Remaining       *int64 `json:"remainingItemCount,omitempty"`
		ResourceVersion string `json:"resourceVersion"`
	}{metadata.Continue, metadata.RemainingItemCount, metadata.ResourceVersion})
	if err != nil {
		return err
	}
	tail := fmt.Appendf(nil, `],"kind":%q,"metadata":%s}`+"\n", l.form.resource.ListKind, member)
	if l.stream != nil {
		return l.stream.Write(tail)
	}
	respond.Bytes(l.w, l.r, http.StatusOK, l.form.MediaType(), append(held, tail)...)
	return nil
}

// writeProtobuf must know the list's size before its first item. Bodies that the memo shares cost
// nothing to keep; past holdBytes of others it only counts, and then reads that tail a second time.
func (l *listWriter) writeProtobuf(ctx context.Context) error {
	var (
		held           [][]byte
		size, unshared int
		tailKey        string
		tailCount      int64
	)
	metadata, err := l.listing.Scan(ctx, func(entry store.Entry) error {
		body, shared, err := l.memo.ListedBody(l.form, entry)
		size += fieldSize(len(body))
		if !shared {
			unshared += len(body)
		}
		if unshared <= holdBytes {
			held = append(held, body)
		} else if tailCount++; tailCount == 1 {
			tailKey = entry.Key
		}
		return err
	})
	if err != nil {
		return err
	}
	head, err := l.protobufHead(metadata, size)
	if err != nil {
		return err
	}
	if size <= holdBytes {
		pieces := append(make([][]byte, 0, 2*len(held)+3), l.form.listHead, head)
		for _, body := range held {
			pieces = append(pieces, appendFieldHead(nil, listItem, len(body)), body)
		}
		respond.Bytes(l.w, l.r, http.StatusOK, l.form.MediaType(), append(pieces, envelopeTail)...)
		return nil
	}

	if err := l.begin(l.form.listHead, head); err != nil {
		return err
	}
	scratch := make([]byte, 0, 16)
	writeItem := func(body []byte) error {
		size -= fieldSize(len(body))
		return l.stream.Write(appendFieldHead(scratch, listItem, len(body)), body)
	}
	for i, body := range held {
		held[i] = nil
		if err := writeItem(body); err != nil {
			return err
		}
	}
	if tailCount > 0 {
		_, err = l.listing.Tail(tailKey, tailCount).Scan(ctx, func(entry store.Entry) error {
			body, _, err := l.memo.ListedBody(l.form, entry)
			if err != nil {
				return err
			}
			return writeItem(body)
		})
		if err != nil {
			return err
		}
	}
	if size != 0 {
		return fmt.Errorf("the list's size changed by %d bytes between two readings of one revision", -size)
	}
	return l.stream.Write(envelopeTail)
}

// protobufHead is all that lies between the envelope's kind and the first item.
func (l *listWriter) protobufHead(metadata metav1.ListMeta, itemsSize int) ([]byte, error) {
	member, err := metadata.Marshal()
	head := appendFieldHead(nil, envelopePayload, fieldSize(len(member))+itemsSize)
	return append(appendFieldHead(head, listMetadata, len(member)), member...), err
}
