// Package audit decides which requests are recorded, and keeps the log of them.
package audit

import (
	"errors"
	"fmt"
	"os"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	"k8s.io/apiserver/pkg/audit"
	"k8s.io/apiserver/pkg/audit/policy"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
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
	if info, err := os.Stat(path); path != config.StandardOutput && err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf(`audit.path: %s is not a regular file; name one, or "-" for standard output`, path)
	}
	return evaluator, nil
}

func readRules(path string) (*auditapi.Policy, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	// The imported reader only warns of an unknown field. A rule with a misspelt condition matches
	// every request, and so hides them all or logs every Secret.
	strict := serializer.NewCodecFactory(audit.Scheme, serializer.EnableStrict).UniversalDecoder()
	decoded, err := runtime.Decode(strict, data)
	_, isPolicy := decoded.(*auditapi.Policy)
	if err == nil && !isPolicy || runtime.IsMissingKind(err) || runtime.IsMissingVersion(err) ||
		runtime.IsNotRegisteredError(err) {
		return nil, errors.New("it must have apiVersion: audit.k8s.io/v1 and kind: Policy")
	}
	if err != nil {
		return nil, err
	}
	return policy.LoadPolicyFromBytes(data)
}
