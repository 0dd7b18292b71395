package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// errorCodes is in order of precedence: an unknown outcome must never pass for anything else.
var errorCodes = []struct {
	code pb.StorageError_Code
	err  error
}{
	{pb.StorageError_CODE_OUTCOME_UNKNOWN, ErrOutcomeUnknown},
	{pb.StorageError_CODE_COMPACTED, ErrCompacted},
	{pb.StorageError_CODE_FUTURE_REVISION, ErrFutureRevision},
	{pb.StorageError_CODE_TOO_LARGE, ErrTooLarge},
	{pb.StorageError_CODE_FULL, ErrFull},
	{pb.StorageError_CODE_INVALID, ErrInvalid},
	{pb.StorageError_CODE_UNSUPPORTED, ErrUnsupported},
	{pb.StorageError_CODE_CANCELED, context.Canceled},
	{pb.StorageError_CODE_DEADLINE_EXCEEDED, context.DeadlineExceeded},
	{pb.StorageError_CODE_UNAVAILABLE, ErrUnavailable},
}

func errorToWire(err error) *pb.StorageError {
	if err == nil {
		return nil
	}
	// The text may quote a key, and invalid UTF-8 would fail the message with all the answers in it.
	encoded := &pb.StorageError{Message: wire.Text(err.Error())}
	for _, known := range errorCodes {
		if errors.Is(err, known.err) {
			encoded.Code = known.code
			break
		}
	}
	return encoded
}

func errorFromWire(encoded *pb.StorageError) error {
	if encoded == nil {
		return nil
	}
	err := &wire.Error{Text: encoded.GetMessage()}
	for _, known := range errorCodes {
		if known.code == encoded.GetCode() {
			err.Kind = known.err
		}
	}
	return err
}

// transportError puts a failure to reach the plugin in the contract's terms.
func transportError(err error) error {
	switch {
	case errors.Is(err, calls.ErrInDoubt):
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	case errors.Is(err, link.ErrUnreachable) && !errors.Is(err, ErrUnavailable):
		return fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	return err
}

func writeToWire(w Write) *pb.StorageWrite {
	return &pb.StorageWrite{
		Key: []byte(w.Key), IfRevision: w.IfRevision, Delete: w.Delete, Value: w.Value, TtlNanos: int64(w.TTL),
		GuardKey: []byte(w.Guard.Key), GuardRevision: w.Guard.Revision, UseReserve: w.UseReserve,
	}
}

func writeFromWire(w *pb.StorageWrite) Write {
	return Write{
		Key: string(w.GetKey()), IfRevision: w.GetIfRevision(), Delete: w.GetDelete(), Value: w.GetValue(),
		TTL: time.Duration(w.GetTtlNanos()), Guard: Guard{Key: string(w.GetGuardKey()), Revision: w.GetGuardRevision()},
		UseReserve: w.GetUseReserve(),
	}
}

func itemSize(item Item) int { return len(item.Key) + len(item.Value) }

func itemsToWire(items []Item) []*pb.StorageItem {
	block, encoded := make([]pb.StorageItem, len(items)), make([]*pb.StorageItem, len(items))
	for i, item := range items {
		w := &block[i]
		w.Key, w.Value, w.Revision = []byte(item.Key), item.Value, item.Revision
		encoded[i] = w
	}
	return encoded
}

func itemsFromWire(encoded []*pb.StorageItem) []Item {
	items := make([]Item, len(encoded))
	for i, w := range encoded {
		items[i] = Item{Key: string(w.GetKey()), Value: w.GetValue(), Revision: w.GetRevision()}
	}
	return items
}
