package backend

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httputil"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// A redirect would send the client, with its credentials, wherever the extension server likes.
var errRedirect = errors.New("the backend attempted to redirect this request, which is not permitted")

// ServeHTTP passes a request on to the extension server, as the user of its context.
func (b *Backend) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	address, err := b.address(r.Context())
	if err != nil {
		http.Error(w, "service unavailable", http.StatusServiceUnavailable)
		return
	}
	proxy := httputil.ReverseProxy{
		// Rewrite runs after hop-by-hop headers are removed, so a client can't have these removed too.
		Rewrite: func(request *httputil.ProxyRequest) {
			out := request.Out
			out.URL.Scheme, out.URL.Host, out.URL.RawPath, out.Close = "https", address, "", false
			if from := r.Header["X-Forwarded-For"]; from != nil {
				out.Header["X-Forwarded-For"] = from
			}
			out.Header.Set("X-Forwarded-Host", address)
			out.Header.Set("X-Forwarded-Proto", "https")
			out.Header.Set("X-Forwarded-Uri", out.URL.EscapedPath())
			frontproxy.Vouch(out.Header, delegate.UserFrom(r.Context()))
		},
		Transport:      b.transports,
		ModifyResponse: vet,
		ErrorHandler:   b.explain,
		ErrorLog:       b.logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	proxy.ServeHTTP(w, r)
}

func (b *Backend) address(ctx context.Context) (string, error) {
	if !b.Available() {
		return "", errors.New("the API is unavailable")
	}
	select {
	case <-b.located:
		return b.target().resolve(b.options.ToEndpoints)
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

func vet(response *http.Response) error {
	switch code := response.StatusCode; {
	case isUpgrade(response.Request) && code != http.StatusSwitchingProtocols && code < http.StatusBadRequest:
		return fmt.Errorf("invalid upgrade response: status code %d", code)
	case code/100 == 3 && response.Header.Get("Location") != "":
		return errRedirect
	}
	return nil
}

func (b *Backend) explain(w http.ResponseWriter, r *http.Request, err error) {
	if errors.Is(err, errRedirect) {
		w.WriteHeader(http.StatusBadGateway)
		_, _ = fmt.Fprint(w, err) // The client has gone.
		return
	}
	if !errors.Is(r.Context().Err(), context.Canceled) {
		b.Recheck()
	}
	http.Error(w, "error trying to reach service: "+err.Error(), http.StatusServiceUnavailable)
}
