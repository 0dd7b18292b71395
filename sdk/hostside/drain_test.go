package hostside_test

import (
	"context"
	"errors"
	"net/url"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/suite"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

// held is a plugin of three contracts, whose one call waits to be let go.
type held struct {
	cache.Cache
	allocator.Allocator
	flowcontrol.Controller
	arrived, letGo chan struct{}
}

func (h held) hold(ctx context.Context) error {
	close(h.arrived)
	<-h.letGo
	return ctx.Err()
}

func (h held) Revision(ctx context.Context) (int64, error) { return 1, h.hold(ctx) }

func (h held) Release(ctx context.Context, _ int64, _ []allocator.Value) error { return h.hold(ctx) }

func (h held) Dump(string, url.Values) ([]byte, bool) {
	return nil, h.hold(context.Background()) == nil
}

// finishesThroughADrain lets the call go only once the plugin turns away new streams of method.
func (h held) finishesThroughADrain(
	t *testing.T, socket, method string, drain func() error, call func(context.Context) error,
) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	results := make(chan error, 2)
	go func() { results <- call(ctx) }()
	<-h.arrived
	go func() { results <- drain() }()

	probe := link.NewFailFast(socket)
	greet := func(conn *link.Conn) error {
		stream, err := conn.NewStream(ctx, link.BothWays, method)
		if err != nil {
			return err
		}
		return stream.RecvMsg(&emptypb.Empty{})
	}
	for probe.Do(ctx, greet) == nil {
		retry.Sleep(ctx, time.Millisecond)
	}
	probe.Close()
	close(h.letGo)
	suite.Must(t, errors.Join(<-results, <-results))
}

// Storage and delegates have tests of their own for this.
func TestACallInFlightOutlastsServeListenersContext(t *testing.T) {
	newHeld := func() held { return held{arrived: make(chan struct{}), letGo: make(chan struct{})} }
	t.Run("cache", func(t *testing.T) {
		h := newHeld()
		socket, drain := suite.Serve[cache.Cache](t, cache.ServeListener, h)
		client := suite.Dial(t, hostside.DialCache, socket)
		revision := func(ctx context.Context) error {
			_, err := client.Revision(ctx)
			return err
		}
		h.finishesThroughADrain(t, socket, pb.CacheService_Lookup_FullMethodName, drain, revision)
	})
	t.Run("allocator", func(t *testing.T) {
		h := newHeld()
		socket, drain := suite.Serve[allocator.Allocator](t, allocator.ServeListener, h)
		client := suite.Dial(t, hostside.DialAllocator, socket)
		release := func(ctx context.Context) error { return client.Release(ctx, 1, nil) }
		h.finishesThroughADrain(t, socket, pb.AllocatorService_Exchange_FullMethodName, drain, release)
	})
	t.Run("flowcontrol", func(t *testing.T) {
		h := newHeld()
		socket, drain := suite.Serve[flowcontrol.Controller](t, flowcontrol.ServeListener, h)
		client := hostside.DialFlowControl(socket, nil)
		defer client.Close()
		dump := func(ctx context.Context) error {
			_, _, err := client.Dump(ctx, "page", nil)
			return err
		}
		h.finishesThroughADrain(t, socket, pb.FlowControlService_Govern_FullMethodName, drain, dump)
	})
}
