package flowstage

import (
	"cmp"
	"context"
	"net/http"
	"strconv"
	"strings"
	"time"

	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/hostside"
)

// healthTimeout is how long a health check waits for a decision before it goes ahead without one.
const healthTimeout = 250 * time.Millisecond

// Stage returns the stage of the plugin with that key. It does not connect.
func (p *Plugins) Stage(name string) chain.Stage {
	client := p.client(name)
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if _, internal := identity.From(r.Context()); internal || p.options.Exempt(r) {
				next.ServeHTTP(w, r)
				return
			}
			p.govern(client, w, r, next)
		})
	}
}

func (p *Plugins) govern(
	client *hostside.FlowControlClient, w http.ResponseWriter, r *http.Request, next http.Handler,
) {
	ctx := r.Context()
	info, _ := request.RequestInfoFrom(ctx)
	asked := describe(ctx, info)
	listing, lists := listingOf(r, info)
	if lists {
		asked.ExpectedBytes = p.sizes.expect(listing)
	}

	health := isHealthCheck(r.URL.Path)
	if health {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, healthTimeout)
		defer cancel()
	}
	ticket, err := client.Admit(ctx, asked)
	if err != nil {
		if health {
			next.ServeHTTP(w, r)
		} else {
			p.refuse(w, r, flowcontrol.Decision{})
		}
		return
	}
	defer ticket.End()
	for _, header := range ticket.Decision.Headers {
		if name := http.CanonicalHeaderKey(header.Name); strings.HasPrefix(name, "X-") {
			w.Header()[name] = []string{header.Value}
		}
	}
	if !ticket.Decision.Admit {
		p.refuse(w, r, ticket.Decision)
		return
	}

	held := &seat{
		ResponseWriter: w, ticket: ticket, longRunning: asked.LongRunning, endsOnFlush: asked.LongRunning,
		timeout: readerTimeout,
	}
	if lists {
		held.measured = func(bytes int64) { p.sizes.record(listing, bytes) }
	}
	if asked.LongRunning {
		next.ServeHTTP(held, r.WithContext(withSeat(r.Context(), held)))
		return
	}
	next.ServeHTTP(held, r)
	held.finish()
}

func describe(ctx context.Context, info *request.RequestInfo) flowcontrol.Request {
	who, _ := request.UserFrom(ctx)
	asked := flowcontrol.Request{
		User: who.GetName(), Groups: who.GetGroups(), Verb: info.Verb, Path: info.Path,
		LongRunning: chain.LongRunning(info),
	}
	if info.IsResourceRequest {
		asked.APIGroup, asked.APIVersion = info.APIGroup, info.APIVersion
		asked.Resource, asked.Subresource = info.Resource, info.Subresource
		asked.Namespace, asked.Name = info.Namespace, info.Name
	}
	asked.Received, _ = request.ReceivedTimestampFrom(ctx)
	if deadline, ok := ctx.Deadline(); ok {
		asked.Timeout = deadline.Sub(asked.Received)
	}
	return asked
}

func isHealthCheck(path string) bool {
	first, _, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	return first == "readyz" || first == "livez" || first == "healthz"
}

func (p *Plugins) refuse(w http.ResponseWriter, r *http.Request, decision flowcontrol.Decision) {
	p.options.Instrument(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		seconds := max(1, (decision.RetryAfter+time.Second-1)/time.Second)
		w.Header().Set("Retry-After", strconv.FormatInt(int64(seconds), 10))
		http.Error(w, cmp.Or(decision.Message, "Too many requests, please try again later."),
			http.StatusTooManyRequests)
	})).ServeHTTP(w, r)
}
