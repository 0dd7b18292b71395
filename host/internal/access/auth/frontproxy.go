package auth

import (
	"fmt"
	"net/http"
	"slices"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// frontProxy takes the word of a proxy, known by its certificate, about who sent a request.
type frontProxy struct {
	certificates                  *certificates
	allowedNames                  []string
	names, uids, groups, prefixes headerrequest.StaticStringSlice
	headers                       authenticator.Request
}

func newFrontProxy(settings config.RequestHeader, proxies *certificates) *frontProxy {
	p := &frontProxy{
		certificates: proxies, allowedNames: settings.AllowedNames,
		names: settings.UsernameHeaders, uids: settings.UIDHeaders, groups: settings.GroupHeaders,
		prefixes: settings.ExtraHeaderPrefixes,
	}
	p.headers = headerrequest.NewDynamic(p.names, p.uids, p.groups, p.prefixes)
	return p
}

// AuthenticateRequest removes the headers whoever sent them, so that nothing later can believe them.
func (p *frontProxy) AuthenticateRequest(r *http.Request) (*authenticator.Response, bool, error) {
	claimed, ok, err := p.headers.AuthenticateRequest(r)
	if !ok {
		headerrequest.ClearAuthenticationHeaders(r.Header, p.names, p.uids, p.groups, p.prefixes)
		return nil, false, err
	}
	proxy, ok, err := p.certificates.AuthenticateRequest(r)
	if !ok {
		return nil, false, err
	}
	if name := proxy.User.GetName(); len(p.allowedNames) > 0 && !slices.Contains(p.allowedNames, name) {
		return nil, false, fmt.Errorf("the proxy %q is not in authentication.requestHeader.allowedNames", name)
	}
	return claimed, true, nil
}
