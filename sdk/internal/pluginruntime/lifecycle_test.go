package pluginruntime

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// greeter is a contract whose service is a greeting. Its one stream sends that, and "goodbye" when
// the plugin drains.
var greeter = Contract[string]{
	Name: "greeter",
	Register: func(server grpc.ServiceRegistrar, slot *Slot[string]) {
		server.RegisterService(&grpc.ServiceDesc{
			ServiceName: "bulkhead.test.Greeter",
			Streams: []grpc.StreamDesc{{StreamName: "Greet", ServerStreams: true, Handler: func(_ any, stream grpc.ServerStream) error {
				if err := stream.SendMsg(wrapperspb.String(slot.Service())); err != nil {
					return err
				}
				<-slot.Draining()
				return stream.SendMsg(wrapperspb.String("goodbye"))
			}}},
		}, nil)
	},
}

func serveInstance(t *testing.T, instance plugin.Instance[string]) *grpc.ClientConn {
	lifecycle := newLifecycle(plugin.Definition[sampleConfig, string]{
		Name:      "sample",
		Exclusive: func(config sampleConfig) bool { return config.On },
		Start: func(context.Context, plugin.Env, sampleConfig) (plugin.Instance[string], error) {
			return instance, nil
		},
	}, []Contract[string]{greeter}, hclog.NewNullLogger())
	server := newServer(lifecycle.slot)
	lifecycle.register(server)

	dir, err := os.MkdirTemp("", "harness") // a test's own folder can be too long for a socket
	must(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	connection, err := grpc.NewClient("unix:"+listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessageBytes)))
	must(t, err)
	t.Cleanup(func() {
		server.Stop()
		must(t, errors.Join(connection.Close(), os.RemoveAll(dir)))
	})
	return connection
}

func TestContractServesFromStartUntilDrain(t *testing.T) {
	greeting := strings.Repeat("hello", 1<<20) // more than gRPC allows by default
	connection := serveInstance(t, plugin.Instance[string]{Service: greeting})
	client := bulkheadv1.NewLifecycleServiceClient(connection)
	var message wrapperspb.StringValue
	greet := func() (grpc.ClientStream, error) {
		stream, err := connection.NewStream(t.Context(), &grpc.StreamDesc{ServerStreams: true}, "/bulkhead.test.Greeter/Greet")
		must(t, err)
		return stream, stream.RecvMsg(&message)
	}

	if _, err := greet(); !Refused(err) {
		t.Errorf("before Start: %v", err)
	}
	_, err := client.Start(t.Context(), &bulkheadv1.StartRequest{})
	must(t, err)
	if _, err := client.Start(t.Context(), &bulkheadv1.StartRequest{}); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("second Start: %v", err)
	}
	stream, err := greet()
	if err != nil || message.GetValue() != greeting {
		t.Fatalf("after Start: %d bytes, %v", len(message.GetValue()), err)
	}

	_, err = client.Drain(t.Context(), &bulkheadv1.DrainRequest{})
	must(t, err)
	if err := stream.RecvMsg(&message); err != nil || message.GetValue() != "goodbye" {
		t.Errorf("the open stream did not end cleanly: %v", err)
	}
	if _, err := greet(); !Refused(err) {
		t.Errorf("after Drain: %v", err)
	}
	if Refused(status.Error(codes.Unavailable, "connection reset")) || Refused(nil) {
		t.Error("only the plugin's own word is a refusal")
	}
}

func TestDescribeDependsOnTheConfig(t *testing.T) {
	client := bulkheadv1.NewLifecycleServiceClient(serveInstance(t, plugin.Instance[string]{}))
	for config, exclusive := range map[string]bool{`{"on":true}`: true, `{"on":false}`: false, `{"on":true,"z":1}`: false} {
		got, err := client.Describe(t.Context(), &bulkheadv1.DescribeRequest{Config: []byte(config)})
		if got.GetName() != "sample" || got.GetExclusive() != exclusive || !slices.Equal(got.GetContracts(), []string{"greeter"}) {
			t.Errorf("%s: %v, %v", config, got, err)
		}
	}
}

func TestStartRefusesBadDeclarations(t *testing.T) {
	run := func(context.Context) error { return nil }
	for want, instance := range map[string]plugin.Instance[string]{
		`hook "a" is declared twice`:         {Hooks: []plugin.Hook{{Name: "a", Run: run}, {Name: "a", Run: run}}},
		`hook "a b" needs a name`:            {Hooks: []plugin.Hook{{Name: "a b", Run: run}}},
		`hook "a" has no Run function`:       {Hooks: []plugin.Hook{{Name: "a"}}},
		`loop "a" needs a positive interval`: {Loops: []plugin.Loop{{Name: "a", Run: run}}},
	} {
		_, err := bulkheadv1.NewLifecycleServiceClient(serveInstance(t, instance)).Start(t.Context(), &bulkheadv1.StartRequest{})
		if got := status.Convert(err).Message(); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestDrainWaitsForCallsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slot := newSlot[string]()
		slot.open("")
		go func() {
			_, _ = slot.gateUnary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: "/bulkhead.test.Greeter/Slow"}, func(context.Context, any) (any, error) {
				time.Sleep(time.Minute)
				return nil, nil
			})
		}()
		synctest.Wait()
		slot.shut()
		began := time.Now()
		if err := slot.awaitIdle(t.Context()); err != nil || time.Since(began) != time.Minute {
			t.Errorf("the drain ended with %v after %s, and the call took a minute", err, time.Since(began))
		}
	})
}

func TestRunsOfAJobNeverOverlap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		loops := jobs{}
		must(t, loops.add("slow", func(context.Context) error {
			time.Sleep(time.Minute)
			return nil
		}))
		began := time.Now()
		go func() { _ = loops.run(t.Context(), "slow") }()
		synctest.Wait()
		if err := loops.run(t.Context(), "slow"); err != nil || time.Since(began) != 2*time.Minute {
			t.Errorf("two runs of a minute ended with %v after %s", err, time.Since(began))
		}
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
