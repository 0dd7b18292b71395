package delegated

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/flowstage"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// discoveryTimeout bounds a request for /apis/GROUP/VERSION. Some clients read every one of those
// before they do anything.
const discoveryTimeout = 5 * time.Second

// versionOf returns the group version that a path is at or below.
func versionOf(path string) (schema.GroupVersion, bool) {
	below, named := strings.CutPrefix(path, "/apis/")
	group, below, versioned := strings.Cut(below, "/")
	version, _, _ := strings.Cut(below, "/")
	return schema.GroupVersion{Group: group, Version: version}, named && versioned
}

// staysHome keeps the host's and the plugins' own requests for built-in APIs from a delegate that
// has claimed one. Authorization, admission and the delegate itself work from those objects.
func (p *Plugins) staysHome(r *http.Request, version schema.GroupVersion) bool {
	_, internal := identity.From(r.Context())
	return internal && slices.ContainsFunc(p.builtin, func(api delegate.API) bool {
		return api.Group == version.Group && api.Version == version.Version
	})
}

func (p *remote) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	if who, found := request.UserFrom(ctx); found {
		ctx = delegate.WithUser(ctx, delegate.User{
			Name: who.GetName(), UID: who.GetUID(), Groups: who.GetGroups(), Extra: who.GetExtra(),
		})
	}
	flowstage.Starting(ctx)() // A watch costs the host nothing, however long it waits for the plugin.
	if strings.Count(strings.TrimSuffix(r.URL.Path, "/"), "/") == 3 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, discoveryTimeout)
		defer cancel()
	}
	proxy := httputil.ReverseProxy{
		Rewrite:   rewrite,
		Transport: p.client,
		// No Retry-After: the request may have been carried out, and client-go would repeat it.
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			p.logger.Debug("a delegated request has failed", "error", err)
			respond.Error(w, r, apierrors.NewServiceUnavailable(fmt.Sprintf("the %s plugin, which serves this API, "+
				"did not answer", p.name)))
		},
		ErrorLog: p.logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

func rewrite(proxied *httputil.ProxyRequest) {
	in, out := proxied.In, proxied.Out
	out.URL.RawPath = "" // The plugin must see the path that was authorized.
	out.Header.Del("Expect")
	out.Header["X-Forwarded-For"] = in.Header["X-Forwarded-For"]
	proxied.SetXForwarded()
	if id := audit.GetAuditIDTruncated(in.Context()); id != "" {
		out.Header.Set("Audit-Id", id)
	}
}
