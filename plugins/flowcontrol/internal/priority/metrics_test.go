package priority

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"
)

// No level exists yet when the gauges are registered.
func TestEveryLevelHasItsGauges(t *testing.T) {
	registry := prometheus.NewRegistry()
	levels := bootstrap.MandatoryPriorityLevelConfigurations
	New(10, registry).Configure(bootstrap.MandatoryFlowSchemas, levels)
	families, err := registry.Gather()
	if err != nil || len(families) != len(levelGauges) {
		t.Fatalf("got %d metrics and error %v, want %d", len(families), err, len(levelGauges))
	}
	for _, family := range families {
		if got := len(family.GetMetric()); got != len(levels) {
			t.Errorf("%s has %d series, want %d", family.GetName(), got, len(levels))
		}
	}
}
