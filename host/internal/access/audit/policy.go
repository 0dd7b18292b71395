// Package audit decides which requests are recorded, and keeps the log of them.
package audit

import (
	"fmt"
	"os"

	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
)

// Policy gives each request its level.
type Policy = audit.PolicyRuleEvaluator

// Read returns the policy, or nil if there is none, and refuses a path that is there and can't be a
// log. It writes nothing.
func Read(settings config.Audit) (evaluator Policy, _ error) {
	if path := settings.PolicyFile; path != "" {
		rules, err := readRules(path)
		if err != nil {
			return nil, fmt.Errorf("audit policy %s: %w", path, err)
		}
		evaluator = policy.NewPolicyRuleEvaluator(rules)
	}
	path := settings.Path
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() && !isStream(path) {
		return nil, fmt.Errorf(`audit.path: %s is not a file or a pipe; name one, or "-" for standard output`, path)
	}
	return evaluator, nil
}

func readRules(path string) (*auditapi.Policy, error) {
	data, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	// The imported reader only warns of an unknown field. A rule with a misspelt condition matches
	// every request, and so hides them all or logs every Secret.
	if _, err := yamlfile.Decode[*auditapi.Policy](data, audit.Scheme, "audit.k8s.io/v1", "Policy"); err != nil {
		return nil, err
	}
	return policy.LoadPolicyFromBytes(data)
}
