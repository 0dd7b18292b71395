package e2e

import (
	"encoding/json"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestStatusNamesTheOwnerOfEachHook(t *testing.T) {
	t.Parallel()
	result, err := harness.StartBulkhead(t, harness.Options{}).Run("status", "-o", "json")
	check(t, err)
	var status struct {
		Hooks []struct{ Name, Owner string }
	}
	check(t, json.Unmarshal([]byte(result.Stdout), &status))
	owners := map[string]string{}
	for _, hook := range status.Hooks {
		owners[hook.Name] = hook.Owner
	}
	for hook, want := range map[string]string{"rbac/bootstrap-roles": "host", "crd-informer-synced": "custom-resources"} {
		if owners[hook] != want {
			t.Errorf("the owner of %s is %q, want %q", hook, owners[hook], want)
		}
	}
}
