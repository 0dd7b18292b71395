# Bulkhead's settings, each at its default. Keep only the lines that you change.
#
# BULKHEAD_* variables and flags override this file, and `bulkhead config check --config FILE`
# checks it. Relative paths start from this file's folder. docs/configuration.md has the details.

# The HTTPS address. Port 0 picks a free one.
listen: 127.0.0.1:6443

# Holds the keys, admin.kubeconfig and the plugins' files. One server uses it at a time.
dataDir: ./data

# Searched for plugin executables before the folder that holds bulkhead itself.
pluginDir: ""

# The IP address at which Pods reach this server. Empty means the one that it listens on.
advertiseAddress: ""

# The name under which discovery documents point to this server. Empty means the address above.
externalHost: ""

# Whether the server lists that address in the Endpoints of the kubernetes Service.
publishEndpoints: true

# Kubernetes' feature gates: {GenericWorkload: true}
featureGates: {}

# APIs to turn on or off: {resource.k8s.io/v1beta2: true}. See docs/migrating.md.
runtimeConfig: {}

# How long a Pod that says nothing else stays on a node that is not ready, or unreachable.
tolerations:
  notReady: 5m
  unreachable: 5m

# The stages that each request passes, in order. An order that would skip authentication or
# authorization is refused. Any flow-control plugin can be a stage, under its key in plugins.
chain: [recover, cache-control, request-info, drain, timeout, cors, authenticate, audit, impersonate, flowcontrol, authorize]

# What serves the API after the chain. Each passes on the paths that it does not own.
delegates: [aggregator, builtin, custom-resources]

plugins:
  storage:
    # Runs the executable bulkhead-<use>. Or storage-sqlite, storage-postgres, storage-memory: see docs/storage.md.
    use: storage-etcd
    # Storage is required, so it can't be false here.
    enabled: true
    # If set, the executable must have this checksum.
    sha256: ""
    # The plugin's own settings: see plugins/storage-etcd/README.md. With none, etcd runs embedded.
    # For an external cluster: {endpoints: ["https://127.0.0.1:2379"]}
    config: {}
  flowcontrol:
    use: flowcontrol
    # If false, its stage leaves the chain and no request is limited.
    enabled: true
    sha256: ""
    # See plugins/flowcontrol/README.md. With none:
    # {policy: priority-and-fairness, maxRequestsInFlight: 400, maxMutatingRequestsInFlight: 200}
    config: {}
  # Gives Services their cluster IPs and node ports. Without it, only headless and ExternalName
  # Services can be created.
  allocator:
    use: allocator-bitmap
    enabled: true
    sha256: ""
    # See plugins/allocator-bitmap/README.md. Its defaults are:
    # {serviceCIDRs: [10.96.0.0/16], nodePorts: 30000-32767, repairInterval: 3m}
    config: {}
  # Serves lists and watches from memory. Without it, they read storage.
  cacher:
    use: cacher
    enabled: true
    sha256: ""
    # Window sizes, and resources to leave uncached: see plugins/cacher/README.md.
    config: {}
  # Collects garbage and finishes deleting namespaces, unless a kube-controller-manager is running.
  controllers:
    use: controllers
    enabled: true
    sha256: ""
    # A switch for each controller: see plugins/controllers/README.md.
    config: {}
  aggregator:
    # Serves APIs from extension servers, as APIService objects direct: see plugins/aggregator/README.md.
    use: aggregator
    enabled: true
    sha256: ""
    config: {}

log:
  # trace, debug, info, warn or error.
  level: info
  # text or json.
  format: text

tls:
  # A serving certificate and its key, in PEM. Without them, the server's own CA issues one.
  certFile: ""
  keyFile: ""
  # Further names and addresses for the certificate that the server issues.
  hosts: []
  # VersionTLS12 or VersionTLS13.
  minVersion: VersionTLS12
  # The cipher suites of TLS 1.2, by their IANA names. Empty means Go's defaults.
  cipherSuites: []

authentication:
  # Whether client certificates of the server's own CA are accepted. If not, no admin.kubeconfig is written.
  ownCA: true
  # CAs whose client certificates are accepted, besides the server's own.
  clientCAFile: ""
  # Bearer tokens in kube-apiserver's format: token,user,uid,"group1,group2"
  tokenFile: ""
  # Whether a request with no credentials goes on to authorization, as system:anonymous.
  anonymous: true
  # An AuthenticationConfiguration: OIDC issuers, and the paths open to anonymous requests.
  configFile: ""
  # The algorithms that an OIDC token may be signed with, such as RS256. Empty means all.
  signingAlgorithms: []
  # Whether the bootstrap tokens in kube-system's Secrets are accepted.
  bootstrapTokens: false
  serviceAccounts:
    # Tokens of all these issuers are accepted. New tokens name the first.
    issuers: ["https://kubernetes.default.svc"]
    # The names that this server answers to in a token. Empty means the issuers.
    audiences: []
    # An RSA or ECDSA key in PEM. Without it, the server makes pki/service-account.key.
    signingKeyFile: ""
    # Further keys or certificates that verify tokens, such as the key before a rotation.
    keyFiles: []
    # Where the discovery document says that the keys are. Empty means this server.
    jwksURI: ""
    # The longest life that a TokenRequest is granted. 0s means no limit.
    maxExpiration: 0s
    # Whether the token mounted in a Pod works for a year, for programs that read it only once.
    extendExpiration: true
    # Whether a token from a Secret works only while that Secret holds it.
    lookup: true
  # Proxies that authenticate users themselves, and name them in headers.
  requestHeader:
    # The CA of the proxies' client certificates. Without it, no such header is believed.
    clientCAFile: ""
    # The common names that those certificates may have. Empty means any.
    allowedNames: []
    usernameHeaders: [X-Remote-User]
    uidHeaders: [X-Remote-Uid]
    groupHeaders: [X-Remote-Group]
    extraHeaderPrefixes: [X-Remote-Extra-]
  # A server that is asked about tokens which nothing else knows.
  webhook:
    kubeconfig: ""
    # The version of TokenReview that it takes: v1 or v1beta1.
    version: v1
    cacheTTL: 2m

authorization:
  # Asked in order: Node, RBAC, Webhook, AlwaysAllow or AlwaysDeny.
  modes: [RBAC]
  # An AuthorizationConfiguration, in the place of modes and webhook.
  configFile: ""
  # The server that the Webhook mode asks.
  webhook:
    kubeconfig: ""
    # The version of SubjectAccessReview that it takes: v1 or v1beta1.
    version: v1
    authorizedTTL: 5m
    unauthorizedTTL: 30s

audit:
  # An audit.k8s.io/v1 Policy. Without it, nothing is recorded.
  policyFile: ""
  # Where events go, one line of JSON each. Empty means audit.log in dataDir, and "-" standard output.
  path: ""
  # The size at which the file is set aside, how many such files are kept, and for how long. 0 means no limit.
  maxSizeMB: 100
  maxBackups: 100
  maxAge: 8784h
  # Whether those files are compressed with gzip.
  compress: false

# Whether authorized users can get profiles of the host and the plugins under /debug/pprof/.
profiling: true

cors:
  # Regular expressions for the origins that browsers may call from: ['^https://ui\.example\.com$']
  allowedOrigins: []

admission:
  # Plugins to run besides kube-apiserver's default ones, and to leave out: see docs/admission.md.
  enable: []
  disable: []
  # An AdmissionConfiguration, in kube-apiserver's format.
  configFile: ""

# How logs, exec, attach, port-forward and the node proxy reach a kubelet: see docs/kubelets.md.
kubelet:
  # The certificate and key that the server presents, in PEM.
  clientCertFile: ""
  clientKeyFile: ""
  # CAs that the kubelets' certificates must come from. Without this, they are not verified.
  caFile: ""
  # The first of these that a node has is the address that is called.
  addressTypes: [Hostname, InternalDNS, InternalIP, ExternalDNS, ExternalIP]

# The longest that a request may take, watches aside.
requestTimeout: 1m

# A watch that names no timeout lasts between one and two times this long.
minWatchTimeout: 30m

# How long an Event is kept after its last write.
eventTTL: 1h

# Whether Pods may have privileged containers.
allowPrivileged: true

# The start of every storage key. Objects stored under another prefix are not served.
storagePrefix: /registry
