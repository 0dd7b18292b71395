// Package plugin describes a Bulkhead plugin: its config, how it starts and stops, and the work
// that the host schedules for it.
//
// A plugin's main function fills in a Definition and hands it to the Serve function of the contract
// that it implements, such as storage.Serve, or to worker.Serve if it has only hooks, loops and tasks.
package plugin

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"
)

// Definition is a plugin that has not started. Config is a struct whose `json` tags name the keys
// of the plugin's `config` setting. Service is the Go interface of the contract that it serves.
type Definition[Config, Service any] struct {
	// Name is the executable's name without "bulkhead-", and what `use` says to choose it.
	Name string
	// Version is shown by `bulkhead status`. If empty, it is the module's version at build time.
	Version string

	// Defaults is the config that the operator's settings are laid over. It is never modified.
	// Structs and maps merge, lists are replaced, and null keeps the default. An unknown key or a
	// value of the wrong type is an error that names the key.
	Defaults Config
	// Validate, if set, checks a decoded config. Its error should name the key. It must change
	// nothing, since it also runs while another process of the plugin is serving.
	Validate func(Config) error
	// ValidateResources, if set, follows Validate, and checks the config against what Env.Resources
	// will hold. It is skipped under a host that sends no such table.
	ValidateResources func(Config, []Resource) error
	// Exclusive, if set, reports whether under this config the plugin holds something that two
	// processes cannot share, such as a locked file. Its old process then stops before a new starts.
	Exclusive func(Config) bool
	// Store, in a storage plugin, says which store a valid config leads to, such as a file's path, or
	// "memory" if the data ends with the process. It holds no secret, and leaves out what only tunes the
	// way there. A reload that would change it is refused. If it is not set, so is any change to the config.
	Store func(Config) string
	// Files, if set, lists the files that Start reads under a valid config, such as certificates.
	// A reload replaces the plugin if one of them has changed. Empty paths are skipped.
	Files func(Config) []string

	// Start is called once in a process, with a valid config, and returns when the plugin can
	// serve. ctx bounds the start alone: it ends when Start returns. The host waits for as long as the
	// process reads or writes data, or is Working, and gives up after a minute of neither.
	Start func(ctx context.Context, env Env, config Config) (Instance[Service], error)
}

// Instance is a plugin that has started. Every field but Service is optional.
type Instance[Service any] struct {
	// Service answers the contract's calls.
	Service Service

	// StoreID, in a storage plugin, is what the store that Start reached calls itself, such as a
	// cluster's ID. A reload is refused if the new process has reached another than the old.
	// If a restart reaches another, the data is gone and the host exits.
	StoreID string
	// Private, in a storage plugin, says that only Bulkhead can have written the store. The host then
	// does not look for values that kube-apiserver has encrypted since the last start.
	Private bool

	// Hooks, Loops and Tasks have names that are unique within each list.
	Hooks []Hook
	Loops []Loop
	Tasks []Task

	// Details returns the facts that `bulkhead status` shows for the plugin. They hold no secret.
	Details func(ctx context.Context) []Detail

	// Drain is called when new calls are no longer admitted, so that the plugin can hurry those in
	// flight to their end.
	Drain func(ctx context.Context) error
	// Stop releases what Start acquired. The process ends when it returns or ctx ends. A process
	// can also be killed with no call to Drain or Stop, so nothing durable may depend on them.
	Stop func(ctx context.Context) error
}

// Hook is work done once in each process, after the process has taken over. A hook that fails is
// retried with back-off, so it must be safe to repeat. An attempt's context ends after 30 s, and
// each attempt that runs out of time doubles that for the next.
type Hook struct {
	Name string
	// GatesReadiness keeps the server unready until the hook has succeeded, and makes the hooks
	// listed after it, and the plugin's loops and tasks, wait for it. Set it only where correctness needs it.
	GatesReadiness bool
	Run            func(ctx context.Context) error
}

// Loop is work done again and again. Its first pass follows the plugin's gating hooks, and passes
// never overlap.
type Loop struct {
	Name string
	// Interval is the pause between passes, and is positive. A failed pass is retried sooner.
	Interval time.Duration
	Run      func(ctx context.Context) error
}

// Task is work that lasts as long as the process, such as following a watch. It starts after the
// plugin's gating hooks, and ctx ends when the process is retired. If Run returns before that, with
// or without an error, it is run again with back-off, and `bulkhead status` counts a restart.
//
// A replacement's task may begin while that of the old process is still returning. A plugin that has
// tasks refuses to start under a host that is too old to run them.
type Task struct {
	Name string
	Run  func(ctx context.Context) error
}

// Detail is one fact about a running plugin.
type Detail struct {
	Name  string
	Value string
}

// Env is what the host gives a plugin. Its socket paths stay valid when the process behind them
// is replaced.
type Env struct {
	// Name is the plugin's key under `plugins` in the host's settings.
	Name string
	// Logger writes to the host's log.
	Logger hclog.Logger
	// Metrics takes collectors that the host serves at /metrics, with a `plugin` label added.
	Metrics prometheus.Registerer
	// DataDir is the plugin's own folder. It exists.
	DataDir string
	// StorageSocket is the path to give storage.Dial. For the cache plugin, values that are encrypted at
	// rest stay so. For any other, the host opens them.
	StorageSocket string
	// StoragePrefix starts every storage key of the API, as "/registry" does. It has no final slash.
	StoragePrefix string
	// Resources are the built-in resources that the host stores, CustomResourceDefinitions and
	// APIServices included, one for each place in storage. It is empty under a host that is too old.
	Resources []Resource
	API       API
	Host      Host
}

// Resource is a place in storage. An object's key is
//
//	StoragePrefix + "/" + KeyPrefix + NAMESPACE + "/" + NAME
//
// or has no NAMESPACE + "/" if the resource is not Namespaced. Custom resources come and go, so
// Env does not list them: they are keyed in the same way, with GROUP + "/" + PLURAL + "/" as KeyPrefix.
type Resource struct {
	// Group is empty for the core group.
	Group string
	// Version is the one in which objects are stored.
	Version    string
	Plural     string
	Kind       string
	Namespaced bool
	// KeyPrefix is relative to StoragePrefix and ends in a slash, as "pods/" and "services/specs/" do.
	KeyPrefix string
}

// API is how a plugin reaches the Kubernetes API. It is served by the time hooks, loops and tasks run,
// and perhaps not yet during Start.
type API struct {
	// Socket is the path of a Unix socket that speaks plain HTTP.
	Socket string
	// User is who the plugin is when it sends Token as a bearer token.
	User  string
	Token string
}

// Host describes the host that runs the plugin.
type Host struct {
	// ID tells apart the hosts that share a store.
	ID string
	// Address is the HOST:PORT at which clients reach this host.
	Address string
	// CAFile is the path of the PEM bundle that verifies the certificate served there. It exists by
	// the time hooks, loops and tasks run, and is replaced when another bundle is needed.
	CAFile string
}
