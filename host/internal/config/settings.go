package config

import "time"

//go:generate go test . -run TestGeneratedFilesAreFresh -update

// StoragePlugin is the entry under plugins that holds the data.
const StoragePlugin = "storage"

// StandardOutput may stand for the path of the audit log.
const StandardOutput = "-"

// Settings is the merged and validated configuration. It is also the source of config.yaml and of
// docs/reference/settings.md, so a field's comment speaks to an operator. A field's tags are:
//
//	json     Its key.
//	default  Its default, in YAML. With none, it is empty or defaultParts holds it.
//	reload   "live" if a reload applies it, and all below it. Any other setting needs a restart.
//	path     "true" for a path, which Load makes absolute. "output" also allows StandardOutput.
type Settings struct {
	// The HTTPS address. `:6443` is every interface. Port 0 picks a free port, which admin.kubeconfig then names.
	Listen string `json:"listen" default:"127.0.0.1:6443"`
	// Holds the keys, admin.kubeconfig and the plugins' files. One server uses it at a time.
	// See docs/reference/formats.md#the-data-directory.
	DataDir string `json:"dataDir" default:"./data" path:"true"`
	// Searched for plugins before the folder of the real `bulkhead` executable. `PATH` and the working
	// directory are never searched.
	PluginDir string `json:"pluginDir" path:"true" reload:"live"`

	// The IP address at which Pods reach this server. Empty means the one in `listen`.
	AdvertiseAddress string `json:"advertiseAddress"`
	// The name under which `/api` and the ServiceAccount issuer's document point to this server. Empty
	// means the advertised address.
	ExternalHost string `json:"externalHost"`
	// Whether the server lists its advertised address in the Endpoints of the `kubernetes` Service.
	PublishEndpoints bool `json:"publishEndpoints" default:"true"`

	// Kubernetes' feature gates, as in `{GenericWorkload: true}`.
	// See docs/operate/configuring.md#feature-gates-and-beta-apis.
	FeatureGates map[string]bool `json:"featureGates"`
	// APIs to turn on or off. Their names have dots, so a flag gives the whole map:
	// `--set 'runtimeConfig={resource.k8s.io/v1beta2: true}'`.
	RuntimeConfig map[string]bool `json:"runtimeConfig"`
	// How long a Pod that says nothing else stays on a node that is in trouble.
	Tolerations Tolerations `json:"tolerations"`

	// The stages that each request passes, in order. An order that would skip authentication or
	// authorization is refused. Any flow-control plugin can be a stage, under its key in `plugins`.
	// See docs/operate/configuring.md#the-chain.
	Chain []string `json:"chain" reload:"live"`
	// What serves the API after the chain, in order. Each passes on the paths that it does not own.
	// `builtin` serves the built-in resources, discovery and OpenAPI, and is required. `custom-resources`
	// serves what CRDs define. Any plugin that serves the delegate contract may be named by its key.
	Delegates []string `json:"delegates" reload:"live"`
	// The plugins, by role. Every enabled one is started, and only `storage` is required.
	// See docs/operate/configuring.md#plugins.
	Plugins map[string]Plugin `json:"plugins" reload:"live"`

	// The log of the host and its plugins, which goes to standard error.
	Log Log `json:"log"`
	// The serving certificate and the protocol. A change holds for new connections.
	TLS TLS `json:"tls" reload:"live"`
	// The credentials that are accepted. A reload reads every file named here again.
	// See docs/operate/security.md#authentication.
	Authentication Authentication `json:"authentication" reload:"live"`
	// Who may do what. See docs/operate/security.md#authorization.
	Authorization Authorization `json:"authorization" reload:"live"`
	// Which requests are recorded, and where. See docs/operate/security.md#audit.
	Audit Audit `json:"audit" reload:"live"`
	// Which objects are encrypted in the store, and with which keys.
	Encryption Encryption `json:"encryption"`
	// Calls from web pages of other origins.
	CORS CORS `json:"cors" reload:"live"`
	// The admission plugins. See docs/operate/admission.md.
	Admission Admission `json:"admission"`
	// How logs, exec, attach, port-forward and the node proxy reach a kubelet. See docs/operate/kubelets.md.
	Kubelet Kubelet `json:"kubelet"`

	// The longest that a request may take, watches aside.
	RequestTimeout time.Duration `json:"requestTimeout" default:"1m" reload:"live"`
	// A watch that names no timeout lasts between one and two times this long.
	MinWatchTimeout time.Duration `json:"minWatchTimeout" default:"30m" reload:"live"`
	// How long an Event is kept after its last write.
	EventTTL time.Duration `json:"eventTTL" default:"1h"`
	// Whether Pods may have privileged containers.
	AllowPrivileged bool `json:"allowPrivileged" default:"true"`
	// The start of every storage key. Objects stored under another prefix stay there, but are not served.
	StoragePrefix string `json:"storagePrefix" default:"/registry"`
	// Whether authorized users can get profiles of the host and the plugins under `/debug/pprof/`.
	// See docs/operate/monitoring.md#profiles.
	Profiling bool `json:"profiling" default:"true" reload:"live"`
}

// defaultParts holds the defaults that are too long for a tag: what a server is made of.
const defaultParts = `
chain: [recover, cache-control, request-info, drain, timeout, cors, authenticate, audit, impersonate,
  flowcontrol, authorize]
delegates: [aggregator, builtin, custom-resources]
plugins:
  # Keeps the objects, in an embedded etcd unless its config names endpoints. The other backends are
  # storage-sqlite, storage-postgres and storage-memory. See docs/operate/storage.md#choosing-a-backend.
  storage: {use: storage-etcd}
  # Limits the requests that run at once. Without it, none is limited. See plugins/flowcontrol/README.md.
  flowcontrol: {use: flowcontrol}
  # Gives Services their cluster IPs and node ports. Without it, only headless and ExternalName
  # Services can be created. See plugins/allocator-bitmap/README.md.
  allocator: {use: allocator-bitmap}
  # Serves lists and watches from memory. Without it, they read storage. See plugins/cacher/README.md.
  cacher: {use: cacher}
  # Collects garbage and finishes deleting namespaces, unless a kube-controller-manager is running.
  # See plugins/controllers/README.md.
  controllers: {use: controllers}
  # Serves APIs from extension servers, as APIService objects direct. See plugins/aggregator/README.md.
  aggregator: {use: aggregator}
`

// Plugin is one entry under plugins.
type Plugin struct {
	// Runs the executable `bulkhead-<use>`. That of `storage` can't change at a reload.
	Use string `json:"use"`
	// `false` takes the plugin out, and its key out of `chain` and `delegates`. `storage` must be enabled.
	Enabled bool `json:"enabled" default:"true"`
	// If set, the checksum that the executable must have, as `sha256sum` prints it.
	SHA256 string `json:"sha256"`
	// The plugin's own settings. It owns their defaults and checks them, and its README lists them.
	Config map[string]any `json:"config"`
}

// Tolerations are those that a Pod gets by default.
type Tolerations struct {
	// For a node that is not ready.
	NotReady time.Duration `json:"notReady" default:"5m"`
	// For a node that is unreachable.
	Unreachable time.Duration `json:"unreachable" default:"5m"`
}

// Log selects what is logged, and how.
type Log struct {
	// `trace`, `debug`, `info`, `warn` or `error`. Failed TLS handshakes are logged at `debug`.
	Level string `json:"level" default:"info" reload:"live"`
	// `text` or `json`.
	Format string `json:"format" default:"text"`
}

// CORS says which browsers' calls are answered.
type CORS struct {
	// Regular expressions for the origins that browsers may call from, as in `['^https://ui\.example\.com$']`.
	AllowedOrigins []string `json:"allowedOrigins"`
}

// Admission changes the set of admission plugins, and configures them.
type Admission struct {
	// Plugins to run besides kube-apiserver's default ones.
	Enable []string `json:"enable"`
	// Default plugins to leave out.
	Disable []string `json:"disable"`
	// Whether `NodeRestriction` is among the default plugins. It lets a kubelet write only what is its own node's.
	RestrictNodes bool `json:"restrictNodes" default:"true"`
	// An `AdmissionConfiguration`, in kube-apiserver's format.
	ConfigFile string `json:"configFile" path:"true"`
}

// Kubelet says how the server calls kubelets.
type Kubelet struct {
	// The certificate that the server presents, in PEM. Without it, the cluster's own CA issues one, if
	// that is the CA which verifies the kubelets.
	ClientCertFile string `json:"clientCertFile" path:"true"`
	// That certificate's key, in PEM.
	ClientKeyFile string `json:"clientKeyFile" path:"true"`
	// CAs that the kubelets' certificates must come from. Without this, it is the cluster's own CA.
	CAFile string `json:"caFile" path:"true"`
	// Whether, without `caFile`, any certificate is accepted. Whoever can intercept a connection to a
	// kubelet then sees the logs and the terminals.
	InsecureSkipVerify bool `json:"insecureSkipVerify" default:"false"`
	// The first of these that a node has is the address that is called.
	AddressTypes []string `json:"addressTypes" default:"[Hostname, InternalDNS, InternalIP, ExternalDNS, ExternalIP]"`
}
