package pluginruntime

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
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
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

type sampleConfig struct {
	On bool `json:"on"`
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// greeter is a contract whose service is a greeting. Its one stream sends that, and "goodbye" when
// the plugin drains.
var greeter = Contract[string]{
	Name: "greeter",
	Register: func(server grpc.ServiceRegistrar, gate *Gate[string]) {
		greet := func(_ any, stream grpc.ServerStream) error {
			if err := stream.SendMsg(wrapperspb.String(gate.Service())); err != nil {
				return err
			}
			<-gate.Draining()
			return stream.SendMsg(wrapperspb.String("goodbye"))
		}
		server.RegisterService(&grpc.ServiceDesc{
			ServiceName: "bulkhead.test.Greeter",
			Streams:     []grpc.StreamDesc{{StreamName: "Greet", ServerStreams: true, Handler: greet}},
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
	server := newServer(lifecycle.gate)
	lifecycle.register(server)

	dir, err := os.MkdirTemp("", "lifecycle") // a test's own folder can be too long for a socket
	must(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "socket"))
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	connection, err := grpc.NewClient("unix:"+listener.Addr().String(),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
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
	client := pb.NewLifecycleServiceClient(connection)
	var message wrapperspb.StringValue
	greet := func() (grpc.ClientStream, error) {
		stream, err := connection.NewStream(t.Context(),
			&grpc.StreamDesc{ServerStreams: true}, "/bulkhead.test.Greeter/Greet")
		must(t, err)
		return stream, stream.RecvMsg(&message)
	}

	if _, err := greet(); !Refused(err) {
		t.Errorf("before Start: %v", err)
	}
	_, err := client.Start(t.Context(), &pb.StartRequest{})
	must(t, err)
	if _, err := client.Start(t.Context(), &pb.StartRequest{}); status.Code(err) != codes.FailedPrecondition {
		t.Errorf("second Start: %v", err)
	}
	stream, err := greet()
	if err != nil || message.GetValue() != greeting {
		t.Fatalf("after Start: %d bytes, %v", len(message.GetValue()), err)
	}

	_, err = client.Drain(t.Context(), &pb.DrainRequest{})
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
	client := pb.NewLifecycleServiceClient(serveInstance(t, plugin.Instance[string]{}))
	configs := map[string]bool{`{"on":true}`: true, `{"on":false}`: false, `{"on":true,"z":1}`: false}
	for config, exclusive := range configs {
		got, err := client.Describe(t.Context(), &pb.DescribeRequest{Config: []byte(config)})
		if got.GetName() != "sample" || got.GetExclusive() != exclusive ||
			!slices.Equal(got.GetContracts(), []string{"greeter"}) {
			t.Errorf("%s: %v, %v", config, got, err)
		}
	}
}

func TestStartRefusesBadDeclarations(t *testing.T) {
	run := func(context.Context) error { return nil }
	for want, instance := range map[string]plugin.Instance[string]{
		`hook "a" is declared twice`:   {Hooks: []plugin.Hook{{Name: "a", Run: run}, {Name: "a", Run: run}}},
		`hook "a b" needs a name`:      {Hooks: []plugin.Hook{{Name: "a b", Run: run}}},
		`hook "a" has no Run function`: {Hooks: []plugin.Hook{{Name: "a"}}},
		`task "a" has no Run function`: {Tasks: []plugin.Task{{Name: "a"}}},
		// As a host from before tasks does, the request below does not say that it runs them.
		`bulkhead-sample has the task "a", and this host is too old`: {Tasks: []plugin.Task{{Name: "a", Run: run}}},
		`loop "a" needs a positive interval`:                         {Loops: []plugin.Loop{{Name: "a", Run: run}}},
	} {
		_, err := pb.NewLifecycleServiceClient(serveInstance(t, instance)).Start(t.Context(), &pb.StartRequest{})
		if got := status.Convert(err).Message(); !strings.HasPrefix(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestADrainEndsATaskAndWaitsForIt(t *testing.T) {
	began := make(chan struct{})
	var ended atomic.Bool
	follow := plugin.Task{Name: "follow", Run: func(ctx context.Context) error {
		close(began)
		<-ctx.Done()
		ended.Store(true)
		return nil
	}}
	client := pb.NewLifecycleServiceClient(serveInstance(t, plugin.Instance[string]{Tasks: []plugin.Task{follow}}))
	started, err := client.Start(t.Context(), &pb.StartRequest{RunsTasks: true})
	if tasks := started.GetTasks(); len(tasks) != 1 || tasks[0].GetName() != "follow" {
		t.Fatalf("Start declared %v, with the error %v", tasks, err)
	}
	go func() { _, _ = client.RunTask(t.Context(), &pb.RunTaskRequest{Name: "follow"}) }()
	<-began
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := client.Drain(ctx, &pb.DrainRequest{}); err != nil || !ended.Load() {
		t.Errorf("Drain gave %v, and the task had ended: %t", err, ended.Load())
	}
}

func TestTheTableOfResourcesReachesThePlugin(t *testing.T) {
	var checked, given []plugin.Resource
	verdict := errors.New("no such resource")
	l := newLifecycle(plugin.Definition[struct{}, string]{
		ValidateResources: func(_ struct{}, resources []plugin.Resource) error {
			checked = resources
			return verdict
		},
		Start: func(_ context.Context, env plugin.Env, _ struct{}) (plugin.Instance[string], error) {
			given = env.Resources
			return plugin.Instance[string]{Private: true}, nil
		},
	}, nil, hclog.NewNullLogger())
	table := []*pb.Resource{{Group: "g", Version: "v", Plural: "ks", Kind: "K", Namespaced: true, KeyPrefix: "p/"}}
	want := []plugin.Resource{{Group: "g", Version: "v", Plural: "ks", Kind: "K", Namespaced: true, KeyPrefix: "p/"}}

	_, err := l.Validate(t.Context(), &pb.ValidateRequest{})
	must(t, err)
	_, err = l.Validate(t.Context(), &pb.ValidateRequest{Resources: table})
	if status.Code(err) != codes.InvalidArgument || !slices.Equal(checked, want) {
		t.Errorf("Validate checked %v, and gave %v", checked, err)
	}
	if _, err := l.Start(t.Context(), &pb.StartRequest{Resources: table}); status.Code(err) != codes.InvalidArgument {
		t.Errorf("Start with a refused config gave %v", err)
	}
	verdict = nil
	started, err := l.Start(t.Context(), &pb.StartRequest{Resources: table})
	if !started.GetPrivate() || !slices.Equal(given, want) {
		t.Errorf("Start was given %v, and answered %v, %v", given, started, err)
	}
}

func TestDrainWaitsForCallsInFlight(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate[string](nil)
		gate.open("")
		go func() {
			info := &grpc.UnaryServerInfo{FullMethod: "/bulkhead.test.Greeter/Slow"}
			_, _ = gate.admitUnary(t.Context(), nil, info, func(context.Context, any) (any, error) {
				time.Sleep(time.Minute)
				return nil, nil
			})
		}()
		synctest.Wait()
		began := time.Now()
		if err := gate.drain(t.Context()); err != nil || time.Since(began) != time.Minute {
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

func TestWorkIsRefusedBeforeStartAndAfterDrain(t *testing.T) {
	connection := serveInstance(t, plugin.Instance[string]{})
	call := func(method string) error {
		return connection.Invoke(t.Context(), lifecyclePrefix+method, &pb.PingRequest{}, &pb.PingResponse{})
	}
	wantRefusals := func(when string) {
		must(t, call("Ping"))
		for _, method := range []string{"RunHook", "RunLoop", "RunTask", "Status", "Metrics"} {
			if err := call(method); !Refused(err) {
				t.Errorf("%s %s gave %v", method, when, err)
			}
		}
	}
	wantRefusals("before the start")
	must(t, errors.Join(call("Start"), call("Status"), call("Metrics"), call("Drain")))
	wantRefusals("after the drain")
}
