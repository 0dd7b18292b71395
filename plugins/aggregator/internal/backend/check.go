package backend

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/frontproxy"
	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const (
	availableType = "Available"
	// discoveryTimeout bounds each request of a probe.
	discoveryTimeout = 5 * time.Second
	// probeAttempts keeps one bad endpoint, or one broken connection, from failing the API.
	probeAttempts = 3
	// rewordGap is the least time before a failure is written again for its message alone, which may
	// differ at every probe: it can hold a port, or one of several endpoints.
	rewordGap = time.Minute
	// maxDocumentBytes bounds what an extension server can make the plugin and the host hold.
	maxDocumentBytes = 16 << 20
)

var prober = delegate.User{Name: "system:kube-aggregator", Groups: []string{"system:masters"}}

// check returns an error if it should be repeated soon. It tells the host before it writes the
// condition, so a client that waits for Available finds the API working and in discovery.
func (b *Backend) check(ctx context.Context) error {
	known := *b.known.Load()
	var failure error
	outcome, blocked := b.target().obstacle()
	if !blocked {
		outcome = verdict{true, "Passed", "all checks passed"}
		known.route.Resources, failure = b.probe(ctx)
		if failure != nil {
			outcome = unavailable("FailedDiscoveryCheck", "%v", failure)
		}
	}
	if outcome.available {
		known.route.Resources, failure = b.discover(ctx, known.route.Resources)
	}
	known.route.Stale = !outcome.available || failure != nil
	if known.route.Stale {
		known.route.Resources = nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if known.available != outcome.available {
		b.logger.Info("an API's availability has changed",
			"available", outcome.available, "reason", outcome.reason, "detail", outcome.message)
	}
	known.available = outcome.available
	b.learn(known)

	if object := b.options.Services.Get("", b.name); object != nil && object.Spec == b.spec {
		failure = errors.Join(failure, b.report(ctx, object, outcome))
	}
	if outcome.available {
		failure = errors.Join(failure, b.readOpenAPI(ctx, &known))
		b.learn(known)
	}
	return failure
}

func (b *Backend) report(ctx context.Context, object *api.APIService, outcome verdict) error {
	stored := verdictOf(object)
	sameFailure := !stored.available && !outcome.available && stored.reason == outcome.reason
	if stored == outcome || sameFailure && time.Since(b.recorded) < rewordGap {
		return nil
	}
	err := record(ctx, b.options.Client, object, outcome)
	if err == nil {
		b.recorded = time.Now()
	}
	return err
}

func (b *Backend) learn(known knowledge) {
	old := b.known.Swap(&known)
	if !reflect.DeepEqual(old.route, known.route) {
		b.options.Changed()
	}
}

// probe returns the API's own discovery document.
func (b *Backend) probe(ctx context.Context) (body []byte, err error) {
	for range probeAttempts {
		var got answer
		if got, err = b.get(ctx, prober, b.root, nil, discoveryTimeout); err == nil && got.code/100 == 2 {
			return got.body, nil
		}
		if err == nil {
			err = fmt.Errorf("bad status from %s: %d", got.url, got.code)
		}
		if got.url != "" {
			err = fmt.Errorf("failing or missing response from %s: %w", got.url, err)
		}
		b.transports.closeIdle()
	}
	return nil, err
}

// answer is a whole response.
type answer struct {
	// url is set once the Service has been resolved, even if the request then fails.
	url    string
	code   int
	header http.Header
	body   []byte
}

// get makes a request of the plugin's own. It asks for JSON, unless header says otherwise.
func (b *Backend) get(
	ctx context.Context, as delegate.User, path string, header http.Header, timeout time.Duration,
) (answer, error) {
	address, err := b.target().resolve(b.options.ToEndpoints)
	if err != nil {
		return answer{}, err
	}
	got := answer{url: "https://" + address + path}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, got.url, nil)
	if err != nil {
		return got, err
	}
	request.Header.Set("Accept", "application/json")
	maps.Copy(request.Header, header)
	frontproxy.Vouch(request.Header, as)
	response, err := b.transports.RoundTrip(request)
	if err != nil {
		return got, &url.Error{Op: "Get", URL: got.url, Err: err} // The condition's message is kube-apiserver's.
	}
	defer func() { _ = response.Body.Close() }() // It was only read.
	got.code, got.header = response.StatusCode, response.Header
	got.body, err = io.ReadAll(http.MaxBytesReader(nil, response.Body, maxDocumentBytes))
	return got, err
}

// MarkLocal gives an APIService that names no Service its condition, if it lacks that.
func MarkLocal(ctx context.Context, client *kube.Client, object *api.APIService) error {
	return record(ctx, client, object, verdict{true, "Local", "Local APIServices are always available"})
}

func isAvailability(condition api.Condition) bool { return condition.Type == availableType }

func verdictOf(object *api.APIService) verdict {
	if i := slices.IndexFunc(object.Status.Conditions, isAvailability); i >= 0 {
		condition := object.Status.Conditions[i]
		return verdict{condition.Status == "True", condition.Reason, condition.Message}
	}
	return verdict{}
}

// record writes the Available condition if it has changed, and keeps all others.
func record(ctx context.Context, client *kube.Client, object *api.APIService, outcome verdict) error {
	next := api.Condition{
		Type: availableType, Status: "False", Since: time.Now().UTC().Truncate(time.Second),
		Reason: outcome.reason, Message: outcome.message,
	}
	if outcome.available {
		next.Status = "True"
	}
	conditions := slices.Clone(object.Status.Conditions)
	if i := slices.IndexFunc(conditions, isAvailability); i < 0 {
		conditions = append(conditions, next)
	} else {
		if conditions[i].Status == next.Status {
			next.Since = conditions[i].Since
		}
		if conditions[i] == next {
			return nil
		}
		conditions[i] = next
	}
	changes := map[string]any{"status": map[string]any{"conditions": conditions}}
	path := api.APIServices + "/" + object.Name + "/status"
	return kube.IgnoreOvertaken(api.Patch(ctx, client, path, object.Metadata, changes))
}
