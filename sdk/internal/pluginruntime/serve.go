// Package pluginruntime runs a plugin's process: go-plugin, gRPC and the lifecycle contract. Each
// contract's package wraps Serve in a function of its own, so that authors meet none of these.
package pluginruntime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	goplugin "github.com/hashicorp/go-plugin"
	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/gcpace"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

const garbageHeadroom = 32 << 20

// Serve runs the plugin until the host ends it, and never returns.
func Serve[Config, Service any](definition plugin.Definition[Config, Service], contracts ...Contract[Service]) {
	if definition.Version == "" {
		definition.Version = builtVersion()
	}
	if os.Getenv(pb.CookieVariable) != pb.CookieValue {
		fmt.Fprintf(os.Stderr, "bulkhead-%[1]s %[2]s is a Bulkhead plugin, and is not run by hand.\n"+
			"Put it beside the bulkhead executable or in pluginDir, "+
			"name it under `plugins` with `use: %[1]s`, and run `bulkhead serve`.\n",
			definition.Name, definition.Version)
		os.Exit(2)
	}

	// Interrupts and reloads are the host's business, even when sent to every process named like it.
	// Catching the signals, unlike ignoring them, is not inherited by the plugin's children.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT, syscall.SIGHUP)
	syscall.CloseOnExec(pb.LifelineDescriptor)
	go exitWithHost(os.NewFile(pb.LifelineDescriptor, "lifeline"))

	// A start makes garbage quickly, and room for that would only be kept by a plugin that is idle.
	time.AfterFunc(time.Second, func() { gcpace.Start(garbageHeadroom) })

	logger := hclog.New(&hclog.LoggerOptions{
		Level:      hclog.LevelFromString(os.Getenv(pb.LogLevelVariable)),
		Output:     os.Stderr,
		JSONFormat: true,
	})
	lifecycle := newLifecycle(definition, contracts, logger)
	goplugin.Serve(&goplugin.ServeConfig{
		HandshakeConfig: goplugin.HandshakeConfig{
			ProtocolVersion:  pb.ProtocolVersion,
			MagicCookieKey:   pb.CookieVariable,
			MagicCookieValue: pb.CookieValue,
		},
		Plugins:    goplugin.PluginSet{"bulkhead": services{register: lifecycle.register}},
		GRPCServer: func([]grpc.ServerOption) *grpc.Server { return newServer(lifecycle.gate) },
		Logger:     logger,
	})
	os.Exit(0)
}

// exitWithHost does not stop the plugin first: a new host may already be waiting for its files,
// and a plugin has to survive a kill in any case.
func exitWithHost(lifeline *os.File) {
	_, _ = io.Copy(io.Discard, lifeline)
	os.Exit(1)
}

// firstParty holds the plugins that are released with the host.
const firstParty = "github.com/bulkhead-project/bulkhead/plugins/"

func builtVersion() string {
	info, ok := debug.ReadBuildInfo()
	switch {
	case ok && strings.HasPrefix(info.Path, firstParty):
		return pb.Release
	case ok && info.Main.Version != "" && info.Main.Version != "(devel)":
		return info.Main.Version
	}
	return "devel"
}

// services is the shape in which go-plugin takes gRPC services.
type services struct {
	goplugin.NetRPCUnsupportedPlugin
	register func(grpc.ServiceRegistrar)
}

func (s services) GRPCServer(_ *goplugin.GRPCBroker, server *grpc.Server) error {
	s.register(server)
	return nil
}

func (services) GRPCClient(context.Context, *goplugin.GRPCBroker, *grpc.ClientConn) (any, error) {
	return nil, errors.ErrUnsupported
}
