package config

import "time"

// StoragePlugin is the entry under plugins that holds the data.
const StoragePlugin = "storage"

// Settings is the merged and validated configuration. Fields tagged path are absolute, or empty.
type Settings struct {
	Listen    string `koanf:"listen"`
	DataDir   string `koanf:"dataDir" path:"true"`
	PluginDir string `koanf:"pluginDir" path:"true" reload:"live"`

	// AdvertiseAddress and ExternalHost are empty for the address that the server listens on.
	AdvertiseAddress string `koanf:"advertiseAddress"`
	ExternalHost     string `koanf:"externalHost"`
	PublishEndpoints bool   `koanf:"publishEndpoints"`

	FeatureGates  map[string]bool `koanf:"featureGates"`
	RuntimeConfig map[string]bool `koanf:"runtimeConfig"`
	Tolerations   Tolerations     `koanf:"tolerations"`

	// Chain and Delegates no longer name the plugins that are disabled.
	Chain     []string          `koanf:"chain" reload:"live"`
	Delegates []string          `koanf:"delegates" reload:"live"`
	Plugins   map[string]Plugin `koanf:"plugins" reload:"live"`

	Log            Log            `koanf:"log"`
	TLS            TLS            `koanf:"tls" reload:"live"`
	Authentication Authentication `koanf:"authentication" reload:"live"`
	Authorization  Authorization  `koanf:"authorization" reload:"live"`
	Audit          Audit          `koanf:"audit" reload:"live"`
	CORS           CORS           `koanf:"cors" reload:"live"`
	Admission      Admission      `koanf:"admission"`
	Kubelet        Kubelet        `koanf:"kubelet"`

	RequestTimeout  time.Duration `koanf:"requestTimeout" reload:"live"`
	MinWatchTimeout time.Duration `koanf:"minWatchTimeout" reload:"live"`
	EventTTL        time.Duration `koanf:"eventTTL"`
	AllowPrivileged bool          `koanf:"allowPrivileged"`
	StoragePrefix   string        `koanf:"storagePrefix"`
	Profiling       bool          `koanf:"profiling" reload:"live"`
}

// Plugin is one entry under plugins.
type Plugin struct {
	// Use selects the executable bulkhead-<Use>.
	Use     string `koanf:"use"`
	Enabled bool   `koanf:"enabled"`
	// SHA256 is the executable's checksum in lower-case hex, or empty.
	SHA256 string `koanf:"sha256"`
	// Config holds only values that JSON can carry. Its keys and defaults belong to the plugin.
	Config map[string]any `koanf:"config"`
}

// Log selects what is logged, and how.
type Log struct {
	Level  string `koanf:"level" reload:"live"`
	Format string `koanf:"format"`
}

// TLS is the serving certificate: either the two files, or one that the server makes.
type TLS struct {
	CertFile string `koanf:"certFile" path:"true"`
	KeyFile  string `koanf:"keyFile" path:"true"`
	// Hosts are further names and addresses for the certificate that the server makes.
	Hosts      []string `koanf:"hosts"`
	MinVersion string   `koanf:"minVersion"`
	// CipherSuites is empty for Go's defaults.
	CipherSuites []string `koanf:"cipherSuites"`
}

// Authentication lists the credentials that are accepted.
type Authentication struct {
	// OwnCA accepts certificates of the server's own CA, and so admin.kubeconfig.
	OwnCA        bool   `koanf:"ownCA"`
	ClientCAFile string `koanf:"clientCAFile" path:"true"`
	TokenFile    string `koanf:"tokenFile" path:"true"`
	Anonymous    bool   `koanf:"anonymous"`
	// ConfigFile is an AuthenticationConfiguration: OIDC issuers, and where anonymous requests may go.
	ConfigFile string `koanf:"configFile" path:"true"`
	// SigningAlgorithms are those that an OIDC token may be signed with. Empty means all.
	SigningAlgorithms []string        `koanf:"signingAlgorithms"`
	BootstrapTokens   bool            `koanf:"bootstrapTokens"`
	ServiceAccounts   ServiceAccounts `koanf:"serviceAccounts"`
	RequestHeader     RequestHeader   `koanf:"requestHeader"`
	Webhook           TokenWebhook    `koanf:"webhook"`
}

// Authorization lists the authorizers in the order they are asked.
type Authorization struct {
	Modes []string `koanf:"modes"`
	// ConfigFile is an AuthorizationConfiguration, which takes the place of Modes and Webhook.
	ConfigFile string        `koanf:"configFile" path:"true"`
	Webhook    AccessWebhook `koanf:"webhook"`
}

// CORS holds regular expressions for the origins that browsers may call from.
type CORS struct {
	AllowedOrigins []string `koanf:"allowedOrigins"`
}

// Admission changes the set of admission plugins, and configures them.
type Admission struct {
	Enable     []string `koanf:"enable"`
	Disable    []string `koanf:"disable"`
	ConfigFile string   `koanf:"configFile" path:"true"`
}

// Kubelet says how the server calls kubelets.
type Kubelet struct {
	ClientCertFile string   `koanf:"clientCertFile" path:"true"`
	ClientKeyFile  string   `koanf:"clientKeyFile" path:"true"`
	CAFile         string   `koanf:"caFile" path:"true"`
	AddressTypes   []string `koanf:"addressTypes"`
}

// defaults is the lowest layer. A test holds the repository's config.yaml to it.
const defaults = `
listen: 127.0.0.1:6443
dataDir: ./data
pluginDir: ""
advertiseAddress: ""
externalHost: ""
publishEndpoints: true
featureGates: {}
runtimeConfig: {}
tolerations: {notReady: 5m, unreachable: 5m}
chain: [recover, cache-control, request-info, drain, timeout, cors, authenticate, audit, impersonate, flowcontrol, authorize]
delegates: [aggregator, builtin, custom-resources]
plugins:
  storage: {use: storage-etcd, enabled: true, sha256: "", config: {}}
  flowcontrol: {use: flowcontrol, enabled: true, sha256: "", config: {}}
  allocator: {use: allocator-bitmap, enabled: true, sha256: "", config: {}}
  cacher: {use: cacher, enabled: true, sha256: "", config: {}}
  controllers: {use: controllers, enabled: true, sha256: "", config: {}}
  aggregator: {use: aggregator, enabled: true, sha256: "", config: {}}
log: {level: info, format: text}
tls: {certFile: "", keyFile: "", hosts: [], minVersion: VersionTLS12, cipherSuites: []}
authentication:
  ownCA: true
  clientCAFile: ""
  tokenFile: ""
  anonymous: true
  configFile: ""
  signingAlgorithms: []
  bootstrapTokens: false
  serviceAccounts: {issuers: ["https://kubernetes.default.svc"], audiences: [], signingKeyFile: "", keyFiles: [], jwksURI: "",
    maxExpiration: 0s, extendExpiration: true, lookup: true}
  requestHeader: {clientCAFile: "", allowedNames: [], usernameHeaders: [X-Remote-User], uidHeaders: [X-Remote-Uid],
    groupHeaders: [X-Remote-Group], extraHeaderPrefixes: [X-Remote-Extra-]}
  webhook: {kubeconfig: "", version: v1, cacheTTL: 2m}
authorization:
  modes: [RBAC]
  configFile: ""
  webhook: {kubeconfig: "", version: v1, authorizedTTL: 5m, unauthorizedTTL: 30s}
audit: {policyFile: "", path: "", maxSizeMB: 100, maxBackups: 100, maxAge: 8784h, compress: false}
profiling: true
cors: {allowedOrigins: []}
admission: {enable: [], disable: [], configFile: ""}
kubelet: {clientCertFile: "", clientKeyFile: "", caFile: "", addressTypes: [Hostname, InternalDNS, InternalIP, ExternalDNS, ExternalIP]}
requestTimeout: 1m
minWatchTimeout: 30m
eventTTL: 1h
allowPrivileged: true
storagePrefix: /registry
`
