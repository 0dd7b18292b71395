// Package standalone is the plugin's executable as an ordinary etcd server, which envtest starts
// beside the API server.
package standalone

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net/url"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"go.etcd.io/etcd/api/v3/version"
	"go.etcd.io/etcd/pkg/v3/flags"
	"go.etcd.io/etcd/server/v3/embed"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/embedded"
)

// Name is the name under which the executable is that server.
const Name = "etcd"

// closeTimeout bounds the wait for clients to end their streams. What etcd has acknowledged is in its log by then.
const closeTimeout = 500 * time.Millisecond

// unsupported are the flags that etcd's library declares and leaves to its caller to apply.
var unsupported = []string{
	"cipher-suites", "client-cert-allowed-hostname", "cors", "discovery-endpoints", "host-whitelist",
	"max-concurrent-streams", "peer-cert-allowed-cn", "peer-cert-allowed-hostname",
}

// Run serves until SIGINT or SIGTERM, and returns the exit code.
func Run(arguments []string, stdout, stderr io.Writer) int {
	config, answer, err := parse(arguments)
	switch {
	case err != nil:
	case config == nil:
		_, err = io.WriteString(stdout, answer)
	default:
		err = serve(config)
	}
	if err != nil {
		_, _ = fmt.Fprintln(stderr, Name+":", err)
		return 1
	}
	return 0
}

// parse returns a config, or else the text that the arguments ask for.
func parse(arguments []string) (config *embed.Config, answer string, err error) {
	config = embed.NewConfig()
	set := flag.NewFlagSet(Name, flag.ContinueOnError)
	set.SetOutput(io.Discard)
	config.AddFlags(set)
	config.LogLevel = "warn"
	askedVersion := set.Bool("version", false, "Print the version and exit.")
	err = set.Parse(arguments)
	switch {
	case errors.Is(err, flag.ErrHelp):
		return nil, usage(set), nil
	case err != nil:
		return nil, "", err
	case set.NArg() > 0:
		return nil, "", fmt.Errorf("unexpected argument %q", set.Arg(0))
	case *askedVersion:
		return nil, "etcd Version: " + version.Version + "\n", nil
	}
	for _, name := range unsupported {
		if flags.IsSet(set, name) {
			return nil, "", fmt.Errorf("--%s is not supported: this etcd is meant for tests", name)
		}
	}
	for name, urls := range map[string]*[]url.URL{
		"advertise-client-urls": &config.AdvertiseClientUrls, "initial-advertise-peer-urls": &config.AdvertisePeerUrls,
		"listen-client-urls": &config.ListenClientUrls, "listen-client-http-urls": &config.ListenClientHttpUrls,
		"listen-metrics-urls": &config.ListenMetricsUrls, "listen-peer-urls": &config.ListenPeerUrls,
	} {
		*urls = flags.UniqueURLsFromFlag(set, name)
	}
	config.LogOutputs = flags.UniqueStringsFromFlag(set, "log-outputs")
	if !flags.IsSet(set, "initial-cluster") {
		config.InitialCluster = config.InitialClusterFromName(config.Name)
	}
	if config.Dir == "" {
		config.Dir = config.Name + ".etcd"
	}
	return config, "", nil
}

// usage starts each line with two dashes, which is how envtest finds --unsafe-no-fsync.
func usage(set *flag.FlagSet) string {
	text := "An etcd server for tests, out of Bulkhead's storage plugin.\n\nFlags:\n"
	set.VisitAll(func(f *flag.Flag) {
		if !slices.Contains(unsupported, f.Name) {
			text += fmt.Sprintf("  --%s\n      %s\n", f.Name, f.Usage)
		}
	})
	return text
}

func serve(config *embed.Config) error {
	ctx, release := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer release()
	embedded.SetProcessDefaults()
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return err
	}
	defer closeSoon(etcd)
	if len(etcd.Server.Cluster().Members()) == 1 {
		if err := embedded.Elect(ctx, etcd.Server); err != nil && ctx.Err() == nil {
			return fmt.Errorf("waiting for the election: %w", err)
		}
	}
	select {
	case <-ctx.Done():
		return nil
	case <-etcd.Server.StopNotify():
		return errors.New("the server has stopped")
	case err := <-etcd.Err():
		return err
	}
}

func closeSoon(etcd *embed.Etcd) {
	closing, done := context.WithTimeout(context.Background(), closeTimeout)
	go func() {
		etcd.Close()
		done()
	}()
	<-closing.Done()
}
