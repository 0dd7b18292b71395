package config

import "time"

// Authentication lists the credentials that are accepted.
type Authentication struct {
	// Whether client certificates of the server's own CA are accepted. If not, no admin.kubeconfig is
	// written, and `bulkhead status` and `bulkhead reload` can't reach the server.
	OwnCA bool `json:"ownCA" default:"true"`
	// CAs whose client certificates are accepted, besides the server's own.
	ClientCAFile string `json:"clientCAFile" path:"true"`
	// Bearer tokens in kube-apiserver's format, one a line: `token,user,uid,"group1,group2"`.
	TokenFile string `json:"tokenFile" path:"true"`
	// Whether a request with no credentials goes on to authorization, as `system:anonymous`. The
	// authorization mode `AlwaysAllow` turns it off.
	Anonymous bool `json:"anonymous" default:"true"`
	// An `AuthenticationConfiguration`: OIDC issuers, and the paths open to anonymous requests.
	// See docs/operate/security.md#oidc.
	ConfigFile string `json:"configFile" path:"true"`
	// The algorithms that an OIDC token may be signed with, such as `RS256`. Empty means all.
	SigningAlgorithms []string `json:"signingAlgorithms"`
	// Whether the bootstrap tokens in kube-system's Secrets are accepted.
	BootstrapTokens bool `json:"bootstrapTokens" default:"false"`
	// How ServiceAccount tokens are signed and checked. See docs/operate/security.md#serviceaccount-tokens.
	ServiceAccounts ServiceAccounts `json:"serviceAccounts"`
	// Proxies that authenticate users themselves, and name them in headers.
	// See docs/operate/security.md#front-proxies.
	RequestHeader RequestHeader `json:"requestHeader"`
	// A server that is sent a TokenReview for each token that nothing else knows.
	Webhook TokenWebhook `json:"webhook"`
}

// ServiceAccounts says how ServiceAccount tokens are signed and checked.
type ServiceAccounts struct {
	// Tokens of all these issuers are accepted. New tokens name the first.
	Issuers []string `json:"issuers" default:"['https://kubernetes.default.svc']"`
	// The names that this server answers to in a token. Empty means the issuers.
	Audiences []string `json:"audiences"`
	// An RSA or ECDSA key in PEM. Without it, the server makes `pki/service-account.key`.
	SigningKeyFile string `json:"signingKeyFile" path:"true"`
	// Further keys or certificates that verify tokens, such as the key before a rotation.
	KeyFiles []string `json:"keyFiles" path:"true"`
	// Where the discovery document says that the keys are. Empty means this server.
	JWKSURI string `json:"jwksURI"`
	// The longest life that a TokenRequest is granted, from `1h` up. `0s` means no limit.
	MaxExpiration time.Duration `json:"maxExpiration" default:"0s"`
	// Whether the token mounted in a Pod works for a year, for programs that read it only once.
	ExtendExpiration bool `json:"extendExpiration" default:"true"`
	// Whether a token from a Secret works only while that Secret holds it.
	Lookup bool `json:"lookup" default:"true"`
}

// APIAudiences are the names that this server answers to in a token.
func (s ServiceAccounts) APIAudiences() []string {
	if len(s.Audiences) == 0 {
		return s.Issuers
	}
	return s.Audiences
}

// RequestHeader says which proxies may name a request's user, and in which headers.
type RequestHeader struct {
	// The CA of the proxies' client certificates. Without it, no such header is believed.
	ClientCAFile string `json:"clientCAFile" path:"true"`
	// The common names that those certificates may have. Empty means any.
	AllowedNames []string `json:"allowedNames"`
	// The headers that hold the user's name.
	UsernameHeaders []string `json:"usernameHeaders" default:"[X-Remote-User]"`
	// The headers that hold the user's UID.
	UIDHeaders []string `json:"uidHeaders" default:"[X-Remote-Uid]"`
	// The headers that hold the user's groups.
	GroupHeaders []string `json:"groupHeaders" default:"[X-Remote-Group]"`
	// How the headers that hold the user's extra fields start.
	ExtraHeaderPrefixes []string `json:"extraHeaderPrefixes" default:"[X-Remote-Extra-]"`
}

// TokenWebhook is a server that is sent TokenReviews.
type TokenWebhook struct {
	// A kubeconfig that leads to it. Without this, there is no such server.
	Kubeconfig string `json:"kubeconfig" path:"true"`
	// The version of TokenReview that it takes: `v1` or `v1beta1`.
	Version string `json:"version" default:"v1"`
	// How long its answer is remembered.
	CacheTTL time.Duration `json:"cacheTTL" default:"2m"`
}

// Authorization lists the authorizers in the order they are asked.
type Authorization struct {
	// Asked in order: `Node`, `RBAC`, `Webhook`, `AlwaysAllow` or `AlwaysDeny`. The group `system:masters`
	// is always allowed. Whether `RBAC` is among the authorizers can't change at a reload.
	Modes []string `json:"modes" default:"[Node, RBAC]"`
	// An `AuthorizationConfiguration`, in the place of `modes` and `webhook`.
	ConfigFile string `json:"configFile" path:"true"`
	// The server that the mode `Webhook` sends SubjectAccessReviews to.
	Webhook AccessWebhook `json:"webhook"`
}

// AccessWebhook is a server that is sent SubjectAccessReviews.
type AccessWebhook struct {
	// A kubeconfig that leads to it.
	Kubeconfig string `json:"kubeconfig" path:"true"`
	// The version of SubjectAccessReview that it takes: `v1` or `v1beta1`.
	Version string `json:"version" default:"v1"`
	// How long an answer that allows is remembered.
	AuthorizedTTL time.Duration `json:"authorizedTTL" default:"5m"`
	// How long any other answer is remembered.
	UnauthorizedTTL time.Duration `json:"unauthorizedTTL" default:"30s"`
}

// Audit says which requests are recorded, and where. After Load, Path is never empty beside a PolicyFile.
type Audit struct {
	// An audit.k8s.io/v1 `Policy`. Without it, nothing is recorded.
	PolicyFile string `json:"policyFile" path:"true"`
	// Where events go, one line of JSON each. Empty means `audit.log` in `dataDir`, and `"-"` standard output.
	Path string `json:"path" path:"output"`
	// The size at which the file is set aside. 0 means no limit.
	MaxSizeMB int `json:"maxSizeMB" default:"100"`
	// How many such files are kept. 0 means no limit.
	MaxBackups int `json:"maxBackups" default:"100"`
	// How long they are kept, in whole days. `0s` means no limit.
	MaxAge time.Duration `json:"maxAge" default:"8784h"`
	// Whether they are compressed with gzip.
	Compress bool `json:"compress" default:"false"`
}
