package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestEachReleasesDefaultModesMayStandBesideAnAuthorizationFile(t *testing.T) {
	for modes, accepted := range map[string]bool{"[RBAC]": true, "[Node, RBAC]": true, "[AlwaysAllow]": false} {
		file := filepath.Join(t.TempDir(), "config.yaml")
		if err := os.WriteFile(file, []byte("authorization: {configFile: a.yaml, modes: "+modes+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		_, err := Load(Sources{File: file})
		if accepted != (err == nil) || err != nil && !strings.Contains(err.Error(), "has no effect beside") {
			t.Errorf("%s: %v", modes, err)
		}
	}
}
