package builtin

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
)

// Selection turns APIs on and off, as kube-apiserver's --runtime-config does. A key is
// GROUP/VERSION/RESOURCE, GROUP/VERSION, api/ga, api/beta, api/alpha or api/all, and the most
// specific one decides.
type Selection map[string]bool

// dispensable are the groups whose stable versions the server never reads itself.
var dispensable = []string{"apps", "autoscaling", "batch", "events.k8s.io", "storagemigration.k8s.io"}

var wildcards = []string{"api/all", "api/ga", "api/beta", "api/alpha"}

// Check refuses keys that name no API, or one that can't be served. It warns of a wildcard that covers such.
func (s Selection) Check(logger hclog.Logger) error {
	if s.decide(false, "api/alpha", "api/all") {
		logger.Warn("runtimeConfig asks for the alpha APIs, which are not served")
	}
	for _, key := range slices.Sorted(maps.Keys(s)) {
		if slices.Contains(wildcards, key) || key == "api/legacy" {
			continue
		}
		parts := strings.Split(key, "/")
		if parts[0] == "v1" {
			parts = slices.Insert(parts, 0, "api")
		}
		if len(parts) < 2 || len(parts) > 3 || key != strings.ToLower(key) {
			return fmt.Errorf("runtimeConfig: %q must be GROUP/VERSION or GROUP/VERSION/RESOURCE in lower case, "+
				"or one of %s", key, strings.Join(wildcards, ", "))
		}
		gv := schema.GroupVersion{Group: parts[0], Version: parts[1]}
		if gv.Group == "api" {
			gv.Group = ""
		}
		if !legacyscheme.Scheme.IsVersionRegistered(gv) {
			return fmt.Errorf("runtimeConfig: %s is no version of a built-in group", gv)
		}
		if s[key] && maturity(gv.Version) == "alpha" {
			return fmt.Errorf("runtimeConfig: %s can't be turned on, since no alpha API is served", key)
		}
	}
	return nil
}

func (s Selection) decide(otherwise bool, keys ...string) bool {
	for _, key := range keys {
		if on, found := s[key]; found {
			return on
		}
	}
	return otherwise
}

func (s Selection) serves(group, version, plural string) bool {
	if gate, found := gated[plural]; found && !feature.DefaultFeatureGate.Enabled(gate) {
		return false
	}
	path, level := group+"/"+version, maturity(version)
	keys := []string{path + "/" + plural, path}
	if group == "" {
		keys = []string{"api/v1/" + plural, "v1/" + plural, "api/v1", "v1"}
	}
	return s.decide(level == "ga", append(keys, "api/"+level, "api/all")...)
}

func maturity(version string) string {
	for _, level := range []string{"alpha", "beta"} {
		if strings.Contains(version, level) {
			return level
		}
	}
	return "ga"
}

// offer is one version of a group, with the rows that are served in it.
type offer struct {
	version  version
	stored   []row
	computed []computed
}

// offers returns the versions of g that serve anything, the preferred one first.
func (s Selection) offers(g group) ([]offer, error) {
	var offers []offer
	for _, v := range g.versions {
		var missing string
		isOff := func(plural string) bool {
			off := !s.serves(g.name, v.name, plural)
			if off && gated[plural] == "" {
				missing = plural
			}
			return off
		}
		o := offer{
			version:  v,
			stored:   slices.DeleteFunc(slices.Clone(g.stored), func(r row) bool { return isOff(r.plural) }),
			computed: slices.DeleteFunc(slices.Clone(g.computed), func(c computed) bool { return isOff(c.plural) }),
		}
		if missing != "" && !slices.Contains(dispensable, g.name) {
			return nil, fmt.Errorf("runtimeConfig turns off %s in %s, a version that the server itself relies on; "+
				"only beta versions and these groups can be off: %s",
				missing, schema.GroupVersion{Group: g.name, Version: v.name}, strings.Join(dispensable, ", "))
		}
		offers = append(offers, o)
	}
	for _, b := range betas {
		if b.group == g.name {
			isOff := func(r row) bool { return !b.has(r.plural) || !s.serves(g.name, b.version.name, r.plural) }
			stored := slices.DeleteFunc(slices.Concat(g.stored, betaRows(g.name)), isOff)
			offers = append(offers, offer{version: b.version, stored: stored})
		}
	}
	return slices.DeleteFunc(offers, func(o offer) bool { return len(o.stored)+len(o.computed) == 0 }), nil
}
