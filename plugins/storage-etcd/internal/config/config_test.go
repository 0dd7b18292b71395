package config

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	const http, https = `"endpoints": ["http://127.0.0.1:2379"]`, `"endpoints": ["https://127.0.0.1:2379/"]`
	for settings, want := range map[string]string{
		``:                            "<nil>",
		`"compactionInterval": "0"`:   "<nil>",
		https:                         "<nil>",
		`"compactionInterval": "-1s"`: "compactionInterval",
		`"dialTimeout": "0s"`:         "dialTimeout",
		`"quotaBytes": 0`:             "quotaBytes",
		`"username": "u"`:             "username is for an external etcd",
		`"tls": {"caFile": "x"}`:      "tls is for an external etcd",

		`"endpoints": ["127.0.0.1:2379"]`:                            "endpoints[0] must have the form",
		`"endpoints": ["http://127.0.0.1"]`:                          "endpoints[0] must have the form",
		`"endpoints": ["http://127.0.0.1:1/path"]`:                   "endpoints[0] must have the form",
		`"endpoints": ["http://u:secret@127.0.0.1:1"]`:               "endpoints[0] holds credentials",
		`"endpoints": ["http://127.0.0.1:1", "https://127.0.0.1:2"]`: "mixes http and https",

		http + `, "quotaBytes": 5000000`:                          "--quota-backend-bytes",
		http + `, "tls": {"caFile": "x"}`:                         "endpoints are http",
		http + `, "username": "u"`:                                "needs a password",
		http + `, "password": "secret"`:                           "needs a username",
		http + `, "password": "secret", "passwordFile": "x"`:      "both set",
		http + `, "username": "u", "passwordFile": "secret"`:      "passwordFile: no such file",
		https + `, "tls": {"caFile": "-----BEGIN secret"}`:        "tls.caFile: takes a path",
		http + `, "username": "u", "passwordFile": "/dev/null"`:   "is empty",
		https + `, "tls": {"certFile": "x"}`:                      "go together",
		https + `, "tls": {"caFile": "config.go"}`:                "holds no PEM certificate",
		https + `, "tls": {"certFile": "absent", "keyFile": "x"}`: "tls.certFile: open absent",
	} {
		config := Defaults()
		if err := json.Unmarshal([]byte("{"+settings+"}"), &config); err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(config.Validate()); !strings.Contains(got, want) || strings.Contains(got, "secret") {
			t.Errorf("{%s}: got %q, want %q", settings, got, want)
		}
	}
}

func TestReadmeListsEverySetting(t *testing.T) {
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	for field := range reflect.TypeFor[Config]().Fields() {
		if key := field.Tag.Get("json"); !strings.Contains(string(readme), "| `"+key) {
			t.Errorf("README.md has no row for %s", key)
		}
	}
}
