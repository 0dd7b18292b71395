package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// process is one launch of a release, seen through the lifecycle contract.
type process struct {
	logger hclog.Logger
	timing timing
	child  *child
	client *goplugin.Client

	socket      string
	lifecycle   bulkheadv1.LifecycleServiceClient
	description *bulkheadv1.DescribeResponse
	declared    *bulkheadv1.StartResponse // nil until it has started
	facts       facts

	forgetSocket func()
	// progressed is set when a start has got on, which the watchdog takes for an answer.
	progressed atomic.Bool

	watchdog sync.WaitGroup
	release  sync.Once
}

// launch returns a process that suits its slot and accepts its config, and has not started: it
// holds nothing yet, so it can exist beside the one in charge.
func (s *Supervisor) launch(ctx context.Context, release *release) (*process, error) {
	logger := s.options.Logger.Named(release.Name)
	if err := s.sockets.repair(); err != nil {
		return nil, err
	}
	if err := release.executable.verify(logger); err != nil {
		return nil, err
	}
	p := &process{logger: logger, timing: s.timing, child: newChild(release.executable, logger)}
	p.forgetSocket = func() {}
	p.client = goplugin.NewClient(&goplugin.ClientConfig{
		HandshakeConfig: goplugin.HandshakeConfig{
			ProtocolVersion:  bulkheadv1.ProtocolVersion,
			MagicCookieKey:   bulkheadv1.CookieVariable,
			MagicCookieValue: bulkheadv1.CookieValue,
		},
		Plugins:          goplugin.PluginSet{},
		AllowedProtocols: []goplugin.Protocol{goplugin.ProtocolGRPC},
		RunnerFunc:       p.child.prepare,
		SkipHostEnv:      true,
		UnixSocketConfig: &goplugin.UnixSocketConfig{TempDir: s.sockets.path},
		StartTimeout:     2 * s.timing.launch, // never reached: the context below can also be cancelled
		SyncStdout:       newLogWriter(logger),
		SyncStderr:       newLogWriter(logger),
		GRPCDialOptions: []grpc.DialOption{
			grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxAnswerBytes)),
			grpc.WithMaxHeaderListSize(maxAnswerBytes),
		},
		// All that go-plugin would log, the supervisor says itself and with the cause.
		Logger: hclog.New(&hclog.LoggerOptions{Level: hclog.Off, Output: io.Discard}),
	})

	ctx, cancel := context.WithTimeoutCause(ctx, s.timing.launch,
		fmt.Errorf("it did not answer within %s of its launch", s.timing.launch))
	defer cancel()
	err := p.connect(ctx)
	if err == nil {
		err = p.keepSocket(s.sockets)
	}
	if err == nil {
		err = p.examine(ctx, release.Spec, s.options.Resources)
	}
	if err != nil {
		p.kill()
		return nil, err
	}
	p.watchdog.Go(p.watch)
	return p, nil
}

// maxAnswerBytes bounds a lifecycle answer, of which metrics are the largest. It holds for a
// plugin's error too, which travels as a header: gRPC's default for those is about to fall to 8 KiB.
const maxAnswerBytes = 64 << 20

func (p *process) connect(ctx context.Context) error {
	// go-plugin's handshake takes no context, but it ends with the process.
	defer context.AfterFunc(ctx, func() { p.child.kill(context.Cause(ctx)) })()
	address, err := p.client.Start()
	var protocol goplugin.ClientProtocol
	if err == nil {
		protocol, err = p.client.Client()
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil && p.child.pid() == 0:
		return fmt.Errorf("cannot run %s: %w", p.child.executable.path, err)
	case err != nil:
		p.kill()
		summary, _, _ := strings.Cut(err.Error(), "\n")
		if strings.Contains(err.Error(), "Failed to read any lines") || strings.Contains(summary, "exited before") {
			return fmt.Errorf("%s ended before its handshake: %w", p.child.executable.path, p.child.cause())
		}
		return fmt.Errorf("%s is not a plugin for this version of Bulkhead: %s", p.child.executable.path, summary)
	case address.Network() != "unix":
		return fmt.Errorf("%s listens on %s, and must use a Unix socket", p.child.executable.path, address.Network())
	}
	p.socket = address.String()
	p.lifecycle = bulkheadv1.NewLifecycleServiceClient(protocol.(*goplugin.GRPCClient).Conn)
	return nil
}

func (p *process) examine(ctx context.Context, spec Spec, resources []*bulkheadv1.Resource) (err error) {
	if p.description, err = p.lifecycle.Describe(ctx, &bulkheadv1.DescribeRequest{Config: spec.Config}); err != nil {
		return p.explain(ctx, err)
	}
	p.facts = describedFacts(spec.Use, p.description)
	for _, contract := range spec.Contracts {
		if !slices.Contains(p.description.GetContracts(), contract) {
			return fmt.Errorf("it does not serve the %s contract: set plugins.%s.use to a plugin that does",
				contract, spec.Name)
		}
	}
	if served := p.description.GetContracts(); spec.isWorker() && len(served) > 0 {
		return fmt.Errorf("it serves the %s contract, but nothing uses it: "+
			"give plugins.%s the key of its role (storage, cacher or allocator), name it in chain or delegates, "+
			"or set enabled: false", served[0], spec.Name)
	}
	_, err = p.lifecycle.Validate(ctx, &bulkheadv1.ValidateRequest{Config: spec.Config, Resources: resources})
	if status.Code(err) == codes.InvalidArgument {
		return fmt.Errorf("plugins.%s.config: %s", spec.Name, status.Convert(err).Message())
	}
	return p.explain(ctx, err)
}

func (s *Supervisor) startRequest(spec Spec) *bulkheadv1.StartRequest {
	request := &bulkheadv1.StartRequest{
		Config:        spec.Config,
		Name:          spec.Name,
		DataDir:       spec.DataDir,
		StorageSocket: s.storageSocket(spec.Name),
		StoragePrefix: s.options.StoragePrefix,
		ApiSocket:     s.APISocket(),
		HostId:        s.options.HostID,
		HostAddress:   s.options.HostAddress,
		HostCaFile:    s.options.HostCAFile,
		Resources:     s.options.Resources,
		RunsTasks:     true,
	}
	if s.options.Identify != nil {
		request.ApiUser, request.ApiToken = s.options.Identify(spec.Name)
	}
	return request
}

// retire drains and stops the process, each for a bounded time, and returns when it is gone.
func (p *process) retire(ctx context.Context) { p.retireWithin(ctx, p.timing.drain) }

func (p *process) retireWithin(ctx context.Context, drain time.Duration) {
	step := func(name string, limit time.Duration, call func(context.Context) error) {
		if ctx.Err() != nil || p.child.gone() {
			return
		}
		ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("it took more than %s", limit))
		defer cancel()
		if err := p.explain(ctx, call(ctx)); err != nil {
			p.logger.Warn("plugin did not "+name+" cleanly", "error", err)
		}
	}
	step("drain", drain, func(ctx context.Context) error {
		_, err := p.lifecycle.Drain(ctx, &bulkheadv1.DrainRequest{})
		return err
	})
	step("stop", p.timing.stop, func(ctx context.Context) error {
		_, err := p.lifecycle.Stop(ctx, &bulkheadv1.StopRequest{})
		return err
	})

	// go-plugin's Kill asks the process to exit, and would wait for ever on one that is frozen.
	ctx, cancel := context.WithTimeout(ctx, p.timing.exit)
	defer cancel()
	defer context.AfterFunc(ctx, func() { p.child.kill(nil) })()
	p.cleanUp()
}

// kill ends the process at once, and returns when it is gone.
func (p *process) kill() {
	p.child.kill(nil)
	p.cleanUp()
}

func (p *process) cleanUp() {
	p.release.Do(func() {
		p.forgetSocket()
		p.client.Kill()
		p.child.cleanUp()
		p.watchdog.Wait()
	})
}

// explain turns a call's error into what an operator needs: the plugin's own words, or why the
// call was given up, or how the process died.
func (p *process) explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	// The plugin's copy of the deadline can pass a moment before ctx notices its own.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		<-ctx.Done()
	}
	if status.Code(err) == codes.Unavailable {
		// A dying process closes its socket shortly before it can be waited for.
		select {
		case <-p.child.exited:
			return p.child.cause()
		case <-ctx.Done():
		case <-time.After(p.timing.exit):
		}
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return errors.New(status.Convert(err).Message())
}
