// Package builtin is the table of built-in resources. A plain kind is one row in its group's table;
// the few that do more than their imported strategy name that behaviour in the row.
package builtin

import (
	"context"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/client-go/kubernetes"
	kubeletclient "k8s.io/kubernetes/pkg/kubelet/client"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/definition"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin/service"
	_ "github.com/bulkhead-project/bulkhead/host/internal/resources/kubeglobals" // Fills the scheme.
	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// Dependencies is what the built-in kinds need from the rest of the server. Build calls none of it.
type Dependencies struct {
	Store *store.Store
	// Authorizer answers access reviews, and the checks that some kinds make on their own content.
	Authorizer authorizer.UnconditionalAuthorizer
	// RuleResolver answers SelfSubjectRulesReviews.
	RuleResolver authorizer.RuleResolver
	// Authenticator answers TokenReviews.
	Authenticator authenticator.Request
	// Issuer returns what signs the ServiceAccount tokens of a request.
	Issuer func(context.Context) *accounts.Issuer
	// Client reaches this server under its own identity.
	Client kubernetes.Interface
	// Kubelets reaches the kubelets, and ProxyTransport whatever else a proxy subresource leads to.
	Kubelets       kubeletclient.ConnectionInfoGetter
	ProxyTransport http.RoundTripper
	// DefinitionWritten, if set, runs after each write of a CustomResourceDefinition.
	DefinitionWritten definition.Written
	// APIs says where the served resources differ from the default ones.
	APIs Selection
	// EventTTL is how long an Event outlives its last write. Zero keeps Events for ever.
	EventTTL time.Duration
	// Addresses gives Services their cluster IPs and node ports. Nil means that there is no allocator.
	Addresses *service.Addresses
}

// group is an API group. Every stable version has every row.
type group struct {
	name     string
	priority int32
	versions []version
	stored   []row
	computed []computed
}

type version struct {
	name     string
	priority int32
}

// strategy is the imported rule set of a stored kind.
type strategy interface {
	rest.RESTCreateStrategy
	rest.RESTUpdateStrategy
}

// row is a stored kind. Only plural, kind and strategy are required.
type row struct {
	plural, kind string
	strategy     strategy
	// status, if set, adds the status subresource.
	status rest.RESTUpdateStrategy
	views  []view

	// short holds the short names, with spaces between them.
	short    string
	category string
	// prefix is the storage prefix, where it is not the plural. Rows with one prefix share their objects.
	prefix string
	// storedAs is the apiVersion in storage, where it is not the group's preferred one.
	storedAs string
	// storedAsJSON is set on the kinds that kube-apiserver does not store as protobuf.
	storedAsJSON bool
	ttl          time.Duration

	attrs          store.AttrFunc
	indexed        map[string]cache.Path
	defaultsLabels bool
	returnsDeleted bool
	inOwnNamespace bool
	// plainTable prints only name and age.
	plainTable bool
	// table is set on kinds that the imported printers lack.
	table rest.TableConvertor

	onRead    func(runtime.Object)
	removable func(runtime.Object) bool
	claim     registry.ClaimFunc
	// special may replace the resource's verbs, and returns any further resources that come with it.
	special func(*catalog.Resource) []*catalog.Resource
}

// view is a subresource that updates its parent's object under another strategy.
type view struct {
	name     string
	strategy rest.RESTUpdateStrategy
	table    bool
	// writeOnly views serve PUT alone.
	writeOnly bool
	// resetsNothing keeps the strategy's reset fields from the field manager. They are its
	// parent's, inherited by embedding, and kube-apiserver does not use them.
	resetsNothing bool
}

// computed is a kind that is answered rather than stored.
type computed struct {
	plural, kind string
	short        string
	namespaced   bool
	create       creater
	read         reader
}

// creater is a kind's create verb, without the rest of rest.Creater.
type creater interface {
	Create(ctx context.Context, object runtime.Object, validate rest.ValidateObjectFunc,
		options *metav1.CreateOptions) (runtime.Object, error)
}

type reader interface {
	rest.Getter
	rest.Lister
}
