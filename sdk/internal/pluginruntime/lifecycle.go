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

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// lifecycle answers the lifecycle contract from a plugin's definition.
type lifecycle[Config, Service any] struct {
	bulkheadv1.UnimplementedLifecycleServiceServer

	definition plugin.Definition[Config, Service]
	contracts  []Contract[Service]
	logger     hclog.Logger
	metrics    *prometheus.Registry
	slot       *Slot[Service]

	startCalled, stopCalled atomic.Bool
	running                 atomic.Pointer[running[Service]]
}

// running is what a successful Start leaves.
type running[Service any] struct {
	plugin.Instance[Service]
	hooks, loops tasks
}

func newLifecycle[Config, Service any](definition plugin.Definition[Config, Service], contracts []Contract[Service], logger hclog.Logger) *lifecycle[Config, Service] {
	metrics := prometheus.NewRegistry()
	// Under their usual names these would be summed with the host's by every existing dashboard.
	prometheus.WrapRegistererWithPrefix("bulkhead_plugin_", metrics).MustRegister(
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	slot := newSlot[Service]()
	slot.logger = logger
	return &lifecycle[Config, Service]{definition: definition, contracts: contracts, logger: logger, metrics: metrics, slot: slot}
}

func (l *lifecycle[Config, Service]) register(server grpc.ServiceRegistrar) {
	bulkheadv1.RegisterLifecycleServiceServer(server, l)
	for _, contract := range l.contracts {
		contract.Register(server, l.slot)
	}
}

func (l *lifecycle[Config, Service]) validConfig(encoded []byte) (Config, error) {
	config, err := DecodeConfig(l.definition.Defaults, encoded)
	if err == nil && l.definition.Validate != nil {
		err = l.definition.Validate(config)
	}
	if err != nil {
		return config, status.Error(codes.InvalidArgument, err.Error())
	}
	return config, nil
}

func (l *lifecycle[Config, Service]) Describe(_ context.Context, request *bulkheadv1.DescribeRequest) (*bulkheadv1.DescribeResponse, error) {
	response := &bulkheadv1.DescribeResponse{Name: l.definition.Name, Version: l.definition.Version}
	for _, contract := range l.contracts {
		response.Contracts = append(response.Contracts, contract.Name)
	}
	if config, err := l.validConfig(request.GetConfig()); err == nil {
		response.Exclusive = l.definition.Exclusive != nil && l.definition.Exclusive(config)
		if l.definition.Store != nil {
			response.Store = Text(l.definition.Store(config))
		}
		if l.definition.Files != nil {
			response.Files = l.definition.Files(config)
		}
	}
	return response, nil
}

func (l *lifecycle[Config, Service]) Validate(_ context.Context, request *bulkheadv1.ValidateRequest) (*bulkheadv1.ValidateResponse, error) {
	_, err := l.validConfig(request.GetConfig())
	return &bulkheadv1.ValidateResponse{}, err
}

func (l *lifecycle[Config, Service]) Start(ctx context.Context, request *bulkheadv1.StartRequest) (*bulkheadv1.StartResponse, error) {
	config, err := l.validConfig(request.GetConfig())
	if err != nil {
		return nil, err
	}
	if l.definition.Start == nil {
		return nil, errors.New("the plugin's definition has no Start function")
	}
	if l.startCalled.Swap(true) {
		return nil, status.Error(codes.FailedPrecondition, "the plugin was already started")
	}
	instance, err := l.definition.Start(ctx, plugin.Env{
		Name:          request.GetName(),
		Logger:        l.logger,
		Metrics:       l.metrics,
		DataDir:       request.GetDataDir(),
		StorageSocket: request.GetStorageSocket(),
		StoragePrefix: request.GetStoragePrefix(),
		API:           plugin.API{Socket: request.GetApiSocket(), User: request.GetApiUser(), Token: request.GetApiToken()},
		Host:          plugin.Host{ID: request.GetHostId(), Address: request.GetHostAddress(), CAFile: request.GetHostCaFile()},
	}, config)
	if err != nil {
		return nil, ownError(err)
	}

	started := &running[Service]{Instance: instance, hooks: tasks{}, loops: tasks{}}
	l.running.Store(started) // first, so that Stop releases a plugin whose declarations are refused
	response, err := started.declare()
	if err != nil {
		return nil, err
	}
	l.slot.open(instance.Service)
	return response, nil
}

func (r *running[Service]) declare() (*bulkheadv1.StartResponse, error) {
	response := &bulkheadv1.StartResponse{StoreId: Text(r.StoreID)}
	for _, hook := range r.Hooks {
		if err := r.hooks.add(hook.Name, hook.Run); err != nil {
			return nil, fmt.Errorf("hook %q %w", hook.Name, err)
		}
		response.Hooks = append(response.Hooks, &bulkheadv1.Hook{Name: hook.Name, GatesReadiness: hook.GatesReadiness})
	}
	for _, loop := range r.Loops {
		if err := r.loops.add(loop.Name, loop.Run); err != nil {
			return nil, fmt.Errorf("loop %q %w", loop.Name, err)
		}
		if loop.Interval <= 0 {
			return nil, fmt.Errorf("loop %q needs a positive interval", loop.Name)
		}
		response.Loops = append(response.Loops, &bulkheadv1.Loop{Name: loop.Name, IntervalNanos: int64(loop.Interval)})
	}
	return response, nil
}

func (l *lifecycle[Config, Service]) RunHook(ctx context.Context, request *bulkheadv1.RunHookRequest) (*bulkheadv1.RunHookResponse, error) {
	if err := l.slot.admit(); err != nil {
		return nil, err
	}
	defer l.slot.inFlight.Done()
	return &bulkheadv1.RunHookResponse{}, l.running.Load().hooks.run(ctx, request.GetName())
}

func (l *lifecycle[Config, Service]) RunLoop(ctx context.Context, request *bulkheadv1.RunLoopRequest) (*bulkheadv1.RunLoopResponse, error) {
	if err := l.slot.admit(); err != nil {
		return nil, err
	}
	defer l.slot.inFlight.Done()
	return &bulkheadv1.RunLoopResponse{}, l.running.Load().loops.run(ctx, request.GetName())
}

func (l *lifecycle[Config, Service]) Status(ctx context.Context, _ *bulkheadv1.StatusRequest) (*bulkheadv1.StatusResponse, error) {
	if err := l.slot.admit(); err != nil {
		return nil, err
	}
	defer l.slot.inFlight.Done()
	response := &bulkheadv1.StatusResponse{}
	if details := l.running.Load().Details; details != nil {
		for _, detail := range details(ctx) {
			response.Details = append(response.Details, &bulkheadv1.Detail{Name: Text(detail.Name), Value: Text(detail.Value)})
		}
	}
	return response, nil
}

func (l *lifecycle[Config, Service]) Metrics(context.Context, *bulkheadv1.MetricsRequest) (*bulkheadv1.MetricsResponse, error) {
	if err := l.slot.admit(); err != nil {
		return nil, err
	}
	defer l.slot.inFlight.Done()
	families, err := l.metrics.Gather()
	if err != nil {
		l.logger.Warn("some metrics could not be collected", "error", err)
	}
	response := &bulkheadv1.MetricsResponse{}
	for _, family := range families {
		encoded, err := proto.Marshal(family)
		if err != nil {
			return nil, err
		}
		response.Families = append(response.Families, encoded)
	}
	return response, nil
}

func (l *lifecycle[Config, Service]) Drain(ctx context.Context, _ *bulkheadv1.DrainRequest) (*bulkheadv1.DrainResponse, error) {
	var err error
	if started := l.running.Load(); l.slot.shut() && started != nil && started.Drain != nil {
		err = started.Drain(ctx)
	}
	return &bulkheadv1.DrainResponse{}, ownError(errors.Join(err, l.slot.awaitIdle(ctx)))
}

func (l *lifecycle[Config, Service]) Stop(ctx context.Context, _ *bulkheadv1.StopRequest) (*bulkheadv1.StopResponse, error) {
	l.slot.shut()
	var err error
	if started := l.running.Load(); started != nil && started.Stop != nil && !l.stopCalled.Swap(true) {
		err = started.Stop(ctx)
	}
	return &bulkheadv1.StopResponse{}, ownError(err)
}

func (l *lifecycle[Config, Service]) SetLogLevel(_ context.Context, request *bulkheadv1.SetLogLevelRequest) (*bulkheadv1.SetLogLevelResponse, error) {
	level := hclog.LevelFromString(request.GetLevel())
	if level == hclog.NoLevel {
		return nil, status.Errorf(codes.InvalidArgument, "%q is not a log level", request.GetLevel())
	}
	l.logger.SetLevel(level)
	return &bulkheadv1.SetLogLevelResponse{}, nil
}

func (l *lifecycle[Config, Service]) Ping(context.Context, *bulkheadv1.PingRequest) (*bulkheadv1.PingResponse, error) {
	return &bulkheadv1.PingResponse{}, nil
}

// ownError hides any gRPC code inside an author's error, such as that of a database that is down,
// which the host would take for a statement about this process.
func ownError(err error) error {
	if err == nil {
		return nil
	}
	return status.Error(codes.Unknown, err.Error())
}
