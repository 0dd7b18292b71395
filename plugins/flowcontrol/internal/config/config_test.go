package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for config, want := range map[Config]string{
		Defaults():                   "<nil>",
		{MaxInFlight, 0, 0}:          "<nil>",
		{PriorityAndFairness, 1, 0}:  "<nil>",
		{PriorityAndFairness, 0, 0}:  "both 0",
		{"fifo", 1, 1}:               `unknown policy "fifo"`,
		{MaxInFlight, -1, 1}:         "maxRequestsInFlight is -1",
		{MaxInFlight, 1, 2000000000}: "maxMutatingRequestsInFlight is 2000000000",
	} {
		if got := fmt.Sprint(config.Validate()); !strings.Contains(got, want) {
			t.Errorf("%+v: %s, want %s", config, got, want)
		}
	}
}
