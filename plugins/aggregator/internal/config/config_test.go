package config

import (
	"strings"
	"testing"
)

func TestValidateNamesTheKey(t *testing.T) {
	if err := Defaults().Validate(); err != nil {
		t.Error(err)
	}
	for key, config := range map[string]Config{
		"routing":       {Routing: "pods", ProbeInterval: Defaults().ProbeInterval},
		"probeInterval": {Routing: Endpoints},
	} {
		if err := config.Validate(); err == nil || !strings.HasPrefix(err.Error(), key+":") {
			t.Errorf("a bad %s gave %v", key, err)
		}
	}
}
