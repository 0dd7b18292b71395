// Package chain is what every request passes before it reaches a delegate: a list of named
// stages, in the order that they run.
package chain

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

// Stage handles a request, or passes it on to next.
type Stage func(next http.Handler) http.Handler

// Options holds what the stages need.
type Options struct {
	// Names lists the stages in the order that they run.
	Names []string
	// Extra holds stages from other packages, by the name that lists them.
	Extra map[string]Stage

	Authenticator authenticator.Request
	Authorizer    authorizer.UnconditionalAuthorizer
	// Audit needs its stage to be listed.
	Audit Audit
	// Drain is shared by every chain that a host builds.
	Drain *Drain
	// RequestTimeout bounds every request that is not long-running.
	RequestTimeout time.Duration
	// AllowedOrigins are regular expressions for the origins that CORS admits. config.Load has checked them.
	AllowedOrigins []string
	// Observer may be nil.
	Observer Observer
	Logger   hclog.Logger
}

// Observer is told the result of each check, in the words of kube-apiserver's metric labels.
type Observer interface {
	// Authenticated gets success, failure or error.
	Authenticated(result string, took time.Duration)
	// Authorized gets allowed, denied, no-opinion or error.
	Authorized(result string, took time.Duration)
}

type noObserver struct{}

func (noObserver) Authenticated(string, time.Duration) {}
func (noObserver) Authorized(string, time.Duration)    {}

// New returns next behind the listed stages.
func New(options Options, next http.Handler) (http.Handler, error) {
	if err := Validate(options.Names, slices.Sorted(maps.Keys(options.Extra))...); err != nil {
		return nil, err
	}
	if options.Authenticator == nil || options.Authorizer == nil || options.Drain == nil {
		return nil, errors.New("the chain needs an authenticator, an authorizer and a drain")
	}
	if options.RequestTimeout <= 0 {
		return nil, fmt.Errorf("the request timeout is %s: it must be positive", options.RequestTimeout)
	}
	if options.Observer == nil {
		options.Observer = noObserver{}
	}
	stages := map[string]Stage{
		stageRecover:      recoverPanics(options.Logger),
		stageCacheControl: cacheControl,
		stageRequestInfo:  requestInfo,
		stageDrain:        options.Drain.stage,
		stageTimeout:      timeout(options.RequestTimeout, writeGrace),
		stageCORS:         cors(options.AllowedOrigins),
		stageAuthenticate: authenticate(options.Authenticator, options.Audit, options.Observer, options.Logger),
		stageAudit:        options.Audit.stage,
		stageImpersonate:  impersonate(options.Authorizer),
		stageAuthorize:    authorize(options.Authorizer, options.Audit.Policy != nil, options.Observer, options.Logger),
	}
	maps.Copy(stages, options.Extra)
	impersonates := slices.Contains(options.Names, stageImpersonate)
	for _, name := range slices.Backward(options.Names) {
		if name == stageAuthenticate && !impersonates {
			next = refuseImpersonation(next)
		}
		next = stages[name](next)
	}
	return next, nil
}
