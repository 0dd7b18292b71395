package config

import (
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func TestLeaseDurationFitsALease(t *testing.T) {
	for duration, valid := range map[time.Duration]bool{
		time.Duration(Defaults().LeaseDuration): true, time.Second: true, time.Hour: true,
		0: false, -time.Second: false, 1500 * time.Millisecond: false, 2 * time.Hour: false,
	} {
		if err := (Config{LeaseDuration: plugin.Duration(duration)}).Validate(); (err == nil) != valid {
			t.Errorf("%s: %v", duration, err)
		}
	}
}
