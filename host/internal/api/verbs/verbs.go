// Package verbs serves the API's verbs over HTTP, for whatever a catalog describes: it routes,
// decodes, manages fields, runs admission and answers. One file holds one verb.
package verbs

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// memoBytes holds about 25,000 typical Pods as JSON, and many times that in the runs of long lists.
const memoBytes = 128 << 20

// Options configures the verbs.
type Options struct {
	Admission admission.Interface
	// Authorizer is asked when an update turns out to be a create.
	Authorizer authorizer.UnconditionalAuthorizer
	Logger     hclog.Logger
	// MinWatchTimeout is the least time that a watch with no timeout of its own stays open.
	MinWatchTimeout time.Duration
	// Draining is closed to end all watches.
	Draining <-chan struct{}
	// WatchEvents, if set, returns the function that counts an event of a resource.
	WatchEvents func(schema.GroupVersionResource) func()
}

// Verbs is what all resources share.
type Verbs struct {
	options   Options
	admission admitter
	memo      *encode.Memo
	// routes maps each catalog to its *routes. The memo's entries belong to the forms in them, so
	// every handler of one catalog must use the same.
	routes *sync.Map
}

// admitter is the two phases of admission.
type admitter interface {
	admission.MutationInterface
	admission.ValidationInterface
}

// New returns the verbs.
func New(options Options) *Verbs {
	audited := admission.WithAudit(options.Admission).(admitter) // It has both phases, whatever it wraps.
	return &Verbs{options: options, admission: audited, memo: encode.NewMemo(memoBytes, time.Now), routes: &sync.Map{}}
}

// WithMinWatchTimeout returns verbs that differ from v in that option, and share all else with it.
func (v *Verbs) WithMinWatchTimeout(timeout time.Duration) *Verbs {
	changed := *v
	changed.options.MinWatchTimeout = timeout
	return &changed
}

// serve answers a request at its endpoint.
func (v *Verbs) serve(w http.ResponseWriter, r *http.Request, info *request.RequestInfo, e *endpoint) {
	if err := v.dispatch(w, r, info, e); err != nil {
		v.fail(w, r, err)
	}
}

func (v *Verbs) dispatch(w http.ResponseWriter, r *http.Request, info *request.RequestInfo, e *endpoint) error {
	verb, err := e.choose(r, info)
	if err != nil {
		return err
	}
	c, err := v.newCall(w, r, e, info)
	if err != nil {
		return err
	}
	return verb(c)
}

func (v *Verbs) fail(w http.ResponseWriter, r *http.Request, err error) {
	var broken *encode.BrokenError
	gone := errors.Is(r.Context().Err(), context.Canceled)
	if errors.As(err, &broken) {
		if !gone {
			v.options.Logger.Warn("aborting a response", "path", r.URL.Path, "error", err)
		}
		panic(http.ErrAbortHandler)
	}
	respond.Error(w, r, err)
}
