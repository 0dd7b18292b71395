package storage

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// maxCallBytes keeps a call, and an event that holds two such values, within one message. A larger
// message would break the stream that all calls share.
const maxCallBytes = pluginruntime.MaxMessageBytes / 4

// Client is the Store of whichever process serves a storage plugin's stable socket.
//
// Calls wait for the plugin within their context, and then fail with ErrUnavailable and the
// context's error. A replacement of the plugin fails no call, and ends only watches that are far
// behind. When it dies, reads are repeated, watches end with ErrUnavailable, and commits that were
// sent end with ErrOutcomeUnknown.
type Client struct {
	link  *link.Link
	calls *calls.Client[*pb.StorageCall, *pb.StorageAnswer]
}

var (
	_ Store = (*Client)(nil)
	_ Space = (*Client)(nil)
)

// Dial returns a client for the Unix socket at socketPath, which need not exist yet. It does not block.
func Dial(socketPath string) (*Client, error) {
	if socketPath == "" {
		return nil, errors.New("the path of the storage plugin's socket is empty")
	}
	l := link.New(socketPath)
	return &Client{link: l, calls: calls.NewClient(l, calls.Storage)}, nil
}

// Close ends all calls and watches, and fails later ones.
func (c *Client) Close() error {
	c.link.Close()
	return nil
}

// Get implements Store.
func (c *Client) Get(ctx context.Context, key string) (Item, int64, error) {
	answer, err := c.call(ctx, &pb.StorageCall{Method: &pb.StorageCall_Get{Get: []byte(key)}}, len(key))
	if err != nil {
		return Item{}, 0, err
	}
	return Item{Key: key, Value: answer.GetValue(), Revision: answer.GetValueRevision()}, answer.GetRevision(), nil
}

// Revision implements Store.
func (c *Client) Revision(ctx context.Context) (int64, error) {
	answer, err := c.call(ctx, &pb.StorageCall{Method: &pb.StorageCall_Revision{Revision: true}}, 0)
	return answer.GetRevision(), err
}

// TimeToLive implements Store.
func (c *Client) TimeToLive(ctx context.Context, key string) (time.Duration, error) {
	answer, err := c.call(ctx, &pb.StorageCall{Method: &pb.StorageCall_TimeToLive{TimeToLive: []byte(key)}}, len(key))
	return time.Duration(answer.GetTtlNanos()), err
}

// Commit implements Store.
func (c *Client) Commit(ctx context.Context, write Write) (Outcome, error) {
	size := len(write.Key) + len(write.Value) + len(write.Guard.Key)
	answer, err := c.call(ctx, &pb.StorageCall{Method: &pb.StorageCall_Commit{Commit: writeToWire(write)}}, size)
	if err != nil {
		return Outcome{}, err
	}
	outcome := Outcome{
		Committed: answer.GetCommitted(), Revision: answer.GetRevision(), GuardFailed: answer.GetGuardFailed(),
	}
	if !outcome.Committed {
		outcome.Current = Item{Key: write.Key, Value: answer.GetValue(), Revision: answer.GetValueRevision()}
	}
	return outcome, nil
}

func (c *Client) call(ctx context.Context, call *pb.StorageCall, size int) (*pb.StorageAnswer, error) {
	if size > maxCallBytes {
		return nil, fmt.Errorf("%w: %d bytes, and no storage takes more than %d", ErrTooLarge, size, maxCallBytes)
	}
	answer, err := c.calls.Do(ctx, calls.Call[*pb.StorageCall]{
		Message: call, Size: size, Repeatable: call.GetCommit() == nil,
	})
	if err != nil {
		return nil, transportError(err)
	}
	return answer, errorFromWire(answer.GetError())
}

// Compact implements Store.
func (c *Client) Compact(ctx context.Context, revision int64) error {
	return transportError(c.link.Do(ctx, func(conn *link.Conn) error {
		response, err := pb.NewStorageServiceClient(conn).Compact(ctx, &pb.CompactRequest{Revision: revision})
		if err != nil {
			return err
		}
		return errorFromWire(response.GetError())
	}))
}

// RaiseRevision implements Store.
func (c *Client) RaiseRevision(ctx context.Context, revision int64) error {
	return transportError(c.link.Do(ctx, func(conn *link.Conn) error {
		request := &pb.RaiseRevisionRequest{Revision: revision}
		response, err := pb.NewStorageServiceClient(conn).RaiseRevision(ctx, request)
		if err != nil {
			return err
		}
		return errorFromWire(response.GetError())
	}))
}

// Usage implements Space. It fails with ErrUnsupported if the plugin's store does not.
func (c *Client) Usage(ctx context.Context) (Usage, error) {
	var usage Usage
	err := c.link.Do(ctx, func(conn *link.Conn) error {
		response, err := pb.NewStorageServiceClient(conn).Usage(ctx, &pb.UsageRequest{})
		if err != nil {
			return optional(err)
		}
		usage = Usage{Size: response.GetSizeBytes(), Used: response.GetUsedBytes(), Quota: response.GetQuotaBytes()}
		return errorFromWire(response.GetError())
	})
	return usage, transportError(err)
}

// Shrink implements Space. It fails with ErrUnsupported if the plugin's store does not.
func (c *Client) Shrink(ctx context.Context) error {
	return transportError(c.link.Do(ctx, func(conn *link.Conn) error {
		response, err := pb.NewStorageServiceClient(conn).Shrink(ctx, &pb.ShrinkRequest{})
		if err != nil {
			return optional(err)
		}
		return errorFromWire(response.GetError())
	}))
}

// optional explains the failure of a call that a plugin need not have.
func optional(err error) error {
	if status.Code(err) == codes.Unimplemented {
		return errNoSpace
	}
	return err
}
