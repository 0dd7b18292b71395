package chain

import (
	"fmt"
	"slices"
	"strings"
)

const (
	stageRecover      = "recover"
	stageCacheControl = "cache-control"
	stageRequestInfo  = "request-info"
	stageDrain        = "drain"
	stageTimeout      = "timeout"
	stageCORS         = "cors"
	stageAuthenticate = "authenticate"
	stageAudit        = "audit"
	stageImpersonate  = "impersonate"
	stageAuthorize    = "authorize"
)

// Default returns every built-in stage, in the usual order.
func Default() []string {
	return []string{
		stageRecover, stageCacheControl, stageRequestInfo, stageDrain, stageTimeout,
		stageCORS, stageAuthenticate, stageAudit, stageImpersonate, stageAuthorize,
	}
}

var required = []struct{ name, otherwise string }{
	{stageAuthenticate, "requests would not be authenticated"},
	{stageAuthorize, "requests would not be authorized"},
	{stageRequestInfo, "authorization would not know what a request asks for"},
}

// precedence holds when both of its stages are listed.
type precedence struct{ first, then, because string }

var precedences = []precedence{
	{stageAuthenticate, stageAuthorize, "authorization needs to know the user"},
	{stageAuthenticate, stageImpersonate, "only an authenticated user may impersonate"},
	{stageImpersonate, stageAuthorize, "the impersonated user's permissions would go unchecked"},
	{stageRequestInfo, stageAuthorize, "authorization needs to know what a request asks for"},
	{stageRequestInfo, stageImpersonate, "the right to impersonate depends on what a request asks for"},
	{stageRequestInfo, stageDrain, "draining needs to tell watches from other requests"},
	{stageRequestInfo, stageTimeout, "the timeout needs to tell watches from other requests"},
	{stageRequestInfo, stageAudit, "the audit policy depends on what a request asks for"},
	{stageAuthenticate, stageAudit, "events would name no user"},
	{stageAudit, stageImpersonate, "events would not name the user who impersonates"},
	{stageAudit, stageAuthorize, "forbidden requests would not be recorded"},
}

// Validate refuses a list with an unknown or repeated name, or in an order that would skip or
// undermine authentication or authorization. extra names the stages that other packages provide.
func Validate(names []string, extra ...string) error {
	known := Default()
	rules := slices.Clone(precedences)
	if slices.Contains(names, stageAudit) {
		rules = append(rules, precedence{
			stageRequestInfo, stageAuthenticate, "a failed authentication could not be audited",
		})
	}
	for _, name := range extra {
		if slices.Contains(known, name) {
			return fmt.Errorf("chain: two stages are called %q: rename the plugin", name)
		}
		known = append(known, name)
		rules = append(rules,
			precedence{stageAuthenticate, name, "it would see credentials and unauthenticated requests"},
			precedence{stageRequestInfo, name, "it needs to know what a request asks for"})
	}
	for i, name := range names {
		if !slices.Contains(known, name) {
			return fmt.Errorf("chain: unknown stage %q: choose from %s", name, strings.Join(known, ", "))
		}
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("chain: %q is listed twice: remove one", name)
		}
	}
	for _, stage := range required {
		if !slices.Contains(names, stage.name) {
			return fmt.Errorf("chain: %q is missing, so %s: add it", stage.name, stage.otherwise)
		}
	}
	for _, rule := range rules {
		if then := slices.Index(names, rule.then); then >= 0 && slices.Index(names, rule.first) > then {
			return fmt.Errorf("chain: %q must come before %q: %s", rule.first, rule.then, rule.because)
		}
	}
	return nil
}
