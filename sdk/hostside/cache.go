package hostside

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/internal/calls"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/streams"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// CacheClient is the Cache of whichever process serves a cache plugin's stable socket.
//
// It does not wait for a plugin that is down: calls fail with cache.ErrUnavailable, a Range perhaps
// after some pages. Only its context ends a call to a plugin that is frozen.
type CacheClient struct {
	connection
	calls *calls.Client[*pb.CacheCall, *pb.CacheAnswer]
}

var _ cache.Cache = (*CacheClient)(nil)

// DialCache returns a client for the Unix socket at socketPath, which need not exist yet. It does not block.
func DialCache(socketPath string) (*CacheClient, error) {
	if socketPath == "" {
		return nil, errors.New("the path of the cache plugin's socket is empty")
	}
	l := link.NewFailFast(socketPath)
	return &CacheClient{connection: connection{l}, calls: calls.NewClient(l, calls.Cache)}, nil
}

// Revision implements cache.Cache.
func (c *CacheClient) Revision(ctx context.Context) (int64, error) {
	answer, err := c.call(ctx, &pb.CacheCall{})
	return answer.GetRevision(), err
}

// Get implements cache.Cache.
func (c *CacheClient) Get(ctx context.Context, resource, key string, atLeast int64) (storage.Item, int64, error) {
	if key == "" {
		return storage.Item{}, 0, fmt.Errorf("%w: the key is empty", cache.ErrNotHeld)
	}
	answer, err := c.call(ctx, &pb.CacheCall{Resource: []byte(resource), Key: []byte(key), AtLeast: atLeast})
	item := storage.Item{Key: key, Value: answer.GetValue(), Revision: answer.GetValueRevision()}
	return item, answer.GetRevision(), err
}

func (c *CacheClient) call(ctx context.Context, call *pb.CacheCall) (*pb.CacheAnswer, error) {
	answer, err := c.calls.Do(ctx, calls.Call[*pb.CacheCall]{Message: call, Size: len(call.GetKey()), Repeatable: true})
	if err != nil {
		return nil, cacheTransportError(err)
	}
	return answer, cacheError(answer.GetError())
}

// Range implements cache.Cache.
func (c *CacheClient) Range(ctx context.Context, request cache.RangeRequest, yield func(cache.Page) error) error {
	open := func(ctx context.Context, conn grpc.ClientConnInterface) (pb.CacheService_RangeClient, error) {
		return pb.NewCacheServiceClient(conn).Range(ctx, rangeToWire(request))
	}
	return cacheTransportError(streams.Read(ctx, c.link, open, func(response *pb.CacheRangeResponse) (bool, error) {
		if err := cacheError(response.GetError()); err != nil {
			return true, err
		}
		return response.GetLast(), yield(cache.Page{
			Revision: response.GetRevision(), Items: itemsFromWire(response.GetItems()),
			Remaining: response.GetRemaining(),
		})
	}))
}

// Watch implements cache.Cache.
func (c *CacheClient) Watch(
	ctx context.Context, resource string, request storage.WatchRequest,
) (storage.Watcher, error) {
	protocol := streams.Protocol{
		Method: pb.CacheService_Watch_FullMethodName,
		Request: func(watch *pb.WatchRequest) any {
			return &pb.CacheWatchRequest{Resource: []byte(resource), Watch: watch}
		},
		Receive: receivePiece,
		Explain: cacheTransportError,
	}
	watcher, err := streams.Watch[storage.Batch](ctx, c.link, protocol, wire.FromSpan(request.Span), request.After)
	if err != nil {
		return nil, err
	}
	return watcher, nil
}

func receivePiece(stream grpc.ClientStream) (streams.Piece, error) {
	var got pb.CacheWatchResponse
	err := stream.RecvMsg(&got)
	return streams.Piece{Events: got.GetEvents(), Revision: got.GetRevision(), Err: cacheError(got.GetError())}, err
}

// cacheError takes any error of the plugin's for ErrNotHeld: whatever went wrong there, the caller must ask storage.
func cacheError(text string) error {
	if text == "" {
		return nil
	}
	return &wire.Error{Text: text, Kind: cache.ErrNotHeld}
}

func cacheTransportError(err error) error {
	if errors.Is(err, link.ErrUnreachable) {
		return fmt.Errorf("%w: %w", cache.ErrUnavailable, err)
	}
	return err
}

func rangeToWire(r cache.RangeRequest) *pb.CacheRangeRequest {
	encoded := &pb.CacheRangeRequest{
		Resource: []byte(r.Resource), Span: wire.FromSpan(r.Span),
		Revision: r.Revision, Exact: r.Exact, Limit: r.Limit, Skim: r.Skim,
	}
	for _, label := range r.Labels {
		encoded.Labels = append(encoded.Labels, &pb.CacheLabelRequirement{
			Key: []byte(label.Key), Values: wire.FromStrings(label.Values), Negated: label.Negated,
		})
	}
	for _, field := range r.Fields {
		encoded.Fields = append(encoded.Fields, &pb.CacheFieldRequirement{
			Names: field.Path.Names, Numbers: field.Path.Numbers, Value: []byte(field.Value),
		})
	}
	return encoded
}

func itemsFromWire(encoded []*pb.CacheItem) []cache.Item {
	items := make([]cache.Item, len(encoded))
	for i, w := range encoded {
		items[i] = cache.Item{
			Item:      storage.Item{Key: string(w.GetKey()), Value: w.GetValue(), Revision: w.GetRevision()},
			Undecided: w.GetUndecided(), Skimmed: cache.Fingerprint(w.GetFingerprint()),
		}
	}
	return items
}
