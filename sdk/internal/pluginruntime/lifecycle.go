package pluginruntime

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	"github.com/bulkhead-project/bulkhead/sdk/internal/working"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// lifecycle answers the lifecycle contract from a plugin's definition. Its gated methods run only
// between start and drain, so they always find running set.
type lifecycle[Config, Service any] struct {
	pb.UnimplementedLifecycleServiceServer

	definition plugin.Definition[Config, Service]
	contracts  []Contract[Service]
	logger     hclog.Logger
	metrics    *prometheus.Registry
	gate       *Gate[Service]

	working                 working.List
	startCalled, stopCalled atomic.Bool
	running                 atomic.Pointer[running[Service]]
}

// running is what a successful Start leaves.
type running[Service any] struct {
	plugin.Instance[Service]
	hooks, loops, tasks jobs
}

func newLifecycle[Config, Service any](
	definition plugin.Definition[Config, Service], contracts []Contract[Service], logger hclog.Logger,
) *lifecycle[Config, Service] {
	metrics := prometheus.NewRegistry()
	// Under their usual names these would be summed with the host's by every existing dashboard.
	prometheus.WrapRegistererWithPrefix("bulkhead_plugin_", metrics).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return &lifecycle[Config, Service]{
		definition: definition, contracts: contracts, logger: logger, metrics: metrics, gate: newGate[Service](logger),
	}
}

func (l *lifecycle[C, S]) register(server grpc.ServiceRegistrar) {
	pb.RegisterLifecycleServiceServer(server, l)
	for _, contract := range l.contracts {
		contract.Register(server, l.gate)
	}
}

func (l *lifecycle[C, S]) validConfig(encoded []byte, resources []plugin.Resource) (C, error) {
	config, err := configdecode.DecodeJSON(l.definition.Defaults, encoded)
	if err == nil && l.definition.Validate != nil {
		err = l.definition.Validate(config)
	}
	if err == nil && l.definition.ValidateResources != nil && len(resources) > 0 {
		err = l.definition.ValidateResources(config, resources)
	}
	if err != nil {
		return config, status.Error(codes.InvalidArgument, err.Error())
	}
	return config, nil
}

func (l *lifecycle[C, S]) Describe(_ context.Context, request *pb.DescribeRequest) (*pb.DescribeResponse, error) {
	response := &pb.DescribeResponse{Name: l.definition.Name, Version: l.definition.Version}
	for _, contract := range l.contracts {
		response.Contracts = append(response.Contracts, contract.Name)
	}
	if config, err := l.validConfig(request.GetConfig(), nil); err == nil {
		response.Exclusive = l.definition.Exclusive != nil && l.definition.Exclusive(config)
		if l.definition.Store != nil {
			response.Store = wire.Text(l.definition.Store(config))
		}
		if l.definition.Files != nil {
			response.Files = l.definition.Files(config)
		}
	}
	return response, nil
}

func (l *lifecycle[C, S]) Validate(_ context.Context, request *pb.ValidateRequest) (*pb.ValidateResponse, error) {
	_, err := l.validConfig(request.GetConfig(), resourcesOf(request.GetResources()))
	return &pb.ValidateResponse{}, err
}

func (l *lifecycle[C, S]) Start(ctx context.Context, request *pb.StartRequest) (*pb.StartResponse, error) {
	resources := resourcesOf(request.GetResources())
	config, err := l.validConfig(request.GetConfig(), resources)
	if err != nil {
		return nil, err
	}
	if l.definition.Start == nil {
		return nil, errors.New("the plugin's definition has no Start function")
	}
	if l.startCalled.Swap(true) {
		return nil, status.Error(codes.FailedPrecondition, "the plugin was already started")
	}
	instance, err := l.definition.Start(working.Into(ctx, &l.working), plugin.Env{
		Name:          request.GetName(),
		Logger:        l.logger,
		Metrics:       l.metrics,
		DataDir:       request.GetDataDir(),
		StorageSocket: request.GetStorageSocket(),
		StoragePrefix: request.GetStoragePrefix(),
		Resources:     resources,
		API: plugin.API{
			Socket: request.GetApiSocket(), User: request.GetApiUser(), Token: request.GetApiToken(),
		},
		Host: plugin.Host{
			ID: request.GetHostId(), Address: request.GetHostAddress(), CAFile: request.GetHostCaFile(),
		},
	}, config)
	if err != nil {
		return nil, ownError(err)
	}

	started := &running[S]{Instance: instance, hooks: jobs{}, loops: jobs{}, tasks: jobs{}}
	l.running.Store(started) // first, so that Stop releases a plugin whose declarations are refused
	response, err := started.declare()
	if err != nil {
		return nil, err
	}
	if len(instance.Tasks) > 0 && !request.GetRunsTasks() {
		return nil, status.Errorf(codes.FailedPrecondition,
			"bulkhead-%s has the task %q, and this host is too old to run tasks: upgrade the bulkhead executable",
			l.definition.Name, instance.Tasks[0].Name)
	}
	l.gate.open(instance.Service)
	return response, nil
}

func resourcesOf(table []*pb.Resource) []plugin.Resource {
	var resources []plugin.Resource
	for _, r := range table {
		resources = append(resources, plugin.Resource{
			Group: r.GetGroup(), Version: r.GetVersion(), Plural: r.GetPlural(), Kind: r.GetKind(),
			Namespaced: r.GetNamespaced(), KeyPrefix: r.GetKeyPrefix(),
		})
	}
	return resources
}

func (r *running[Service]) declare() (*pb.StartResponse, error) {
	response := &pb.StartResponse{StoreId: wire.Text(r.StoreID), Private: r.Private}
	for _, hook := range r.Hooks {
		if err := r.hooks.add(hook.Name, hook.Run); err != nil {
			return nil, fmt.Errorf("hook %q %w", hook.Name, err)
		}
		response.Hooks = append(response.Hooks, &pb.Hook{Name: hook.Name, GatesReadiness: hook.GatesReadiness})
	}
	for _, loop := range r.Loops {
		if err := r.loops.add(loop.Name, loop.Run); err != nil {
			return nil, fmt.Errorf("loop %q %w", loop.Name, err)
		}
		if loop.Interval <= 0 {
			return nil, fmt.Errorf("loop %q needs a positive interval", loop.Name)
		}
		response.Loops = append(response.Loops, &pb.Loop{Name: loop.Name, IntervalNanos: int64(loop.Interval)})
	}
	for _, task := range r.Tasks {
		if err := r.tasks.add(task.Name, task.Run); err != nil {
			return nil, fmt.Errorf("task %q %w", task.Name, err)
		}
		response.Tasks = append(response.Tasks, &pb.Task{Name: task.Name})
	}
	return response, nil
}

func (l *lifecycle[C, S]) RunHook(ctx context.Context, request *pb.RunHookRequest) (*pb.RunHookResponse, error) {
	return &pb.RunHookResponse{}, l.running.Load().hooks.run(ctx, request.GetName())
}

func (l *lifecycle[C, S]) RunLoop(ctx context.Context, request *pb.RunLoopRequest) (*pb.RunLoopResponse, error) {
	return &pb.RunLoopResponse{}, l.running.Load().loops.run(ctx, request.GetName())
}

func (l *lifecycle[C, S]) RunTask(ctx context.Context, request *pb.RunTaskRequest) (*pb.RunTaskResponse, error) {
	ctx, cancel := l.gate.UntilDrain(ctx) // A drain waits for this call, which would not end by itself.
	defer cancel()
	return &pb.RunTaskResponse{}, l.running.Load().tasks.run(ctx, request.GetName())
}

// Status is gated, except that a start which has declared some work tells of that.
func (l *lifecycle[C, S]) Status(ctx context.Context, _ *pb.StatusRequest) (*pb.StatusResponse, error) {
	if doing := l.working.String(); doing != "" && l.running.Load() == nil {
		return &pb.StatusResponse{Details: []*pb.Detail{{Name: pb.StartDetail, Value: wire.Text(doing)}}}, nil
	}
	if err := l.gate.admit(); err != nil {
		return nil, err
	}
	defer l.gate.inFlight.Done()
	response := &pb.StatusResponse{}
	if details := l.running.Load().Details; details != nil {
		for _, detail := range details(ctx) {
			response.Details = append(response.Details, &pb.Detail{
				Name: wire.Text(detail.Name), Value: wire.Text(detail.Value),
			})
		}
	}
	return response, nil
}

func (l *lifecycle[C, S]) Metrics(context.Context, *pb.MetricsRequest) (*pb.MetricsResponse, error) {
	families, err := l.metrics.Gather()
	if err != nil {
		l.logger.Warn("some metrics could not be collected", "error", err)
	}
	response := &pb.MetricsResponse{}
	for _, family := range families {
		encoded, err := proto.Marshal(family)
		if err != nil {
			return nil, err
		}
		response.Families = append(response.Families, encoded)
	}
	return response, nil
}

func (l *lifecycle[C, S]) Drain(ctx context.Context, _ *pb.DrainRequest) (*pb.DrainResponse, error) {
	first := l.gate.shut()
	var err error
	if started := l.running.Load(); first && started != nil && started.Drain != nil {
		err = started.Drain(ctx)
	}
	return &pb.DrainResponse{}, ownError(errors.Join(err, l.gate.drain(ctx)))
}

func (l *lifecycle[C, S]) Stop(ctx context.Context, _ *pb.StopRequest) (*pb.StopResponse, error) {
	l.gate.shut()
	var err error
	if started := l.running.Load(); started != nil && started.Stop != nil && !l.stopCalled.Swap(true) {
		err = started.Stop(ctx)
	}
	return &pb.StopResponse{}, ownError(err)
}

func (l *lifecycle[C, S]) SetLogLevel(
	_ context.Context, request *pb.SetLogLevelRequest,
) (*pb.SetLogLevelResponse, error) {
	level := hclog.LevelFromString(request.GetLevel())
	if level == hclog.NoLevel {
		return nil, status.Errorf(codes.InvalidArgument, "%q is not a log level", request.GetLevel())
	}
	l.logger.SetLevel(level)
	return &pb.SetLogLevelResponse{}, nil
}

func (l *lifecycle[C, S]) Ping(context.Context, *pb.PingRequest) (*pb.PingResponse, error) {
	return &pb.PingResponse{}, nil
}

// ownError hides any gRPC code inside an author's error, such as that of a database that is down,
// which the host would take for a statement about this process.
func ownError(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.Unknown, err.Error())
}
