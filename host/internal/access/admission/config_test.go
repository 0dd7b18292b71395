package admission

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

const head = "apiVersion: apiserver.config.k8s.io/v1\nkind: AdmissionConfiguration\nplugins:\n"

func enforcing(level string) string {
	return "- name: PodSecurity\n  configuration: {apiVersion: pod-security.admission.config.k8s.io/v1, " +
		"kind: PodSecurityConfiguration, defaults: {enforce: " + level + "}}\n"
}

func writeFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "admission.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestSelectionKeepsTheFixedOrder(t *testing.T) {
	names := load(t, config.Admission{
		Enable: []string{"AlwaysPullImages", "NodeRestriction", "LimitRanger"}, Disable: []string{"ServiceAccount"},
	}).names
	want := []string{
		"NamespaceLifecycle", "LimitRanger", "NodeRestriction", "TaintNodesByCondition", "AlwaysPullImages",
	}
	if !slices.Equal(names[:5], want) {
		t.Errorf("got %v, want it to start with %v", names, want)
	}
}

func TestBadSelectionsAreNamed(t *testing.T) {
	file := func(text string) config.Admission { return config.Admission{ConfigFile: writeFile(t, text)} }
	absentManifests := "- {name: ValidatingAdmissionPolicy, configuration: {apiVersion: apiserver.config.k8s.io/v1, " +
		"kind: ValidatingAdmissionPolicyConfiguration, " +
		"staticManifestsDir: " + filepath.Join(t.TempDir(), "absent-manifests") + "}}"
	for want, selection := range map[string]config.Admission{
		`admission.enable: unknown plugin "NodeRestrictions"`: {Enable: []string{"NodeRestrictions"}},
		`admission.disable: unknown plugin "podsecurity"`:     {Disable: []string{"podsecurity"}},
		"both name Priority":                        {Enable: []string{"Priority"}, Disable: []string{"Priority"}},
		`"EventRateLimit": limits: Invalid value`:   {Enable: []string{"EventRateLimit"}},
		`"ImagePolicyWebhook": no config specified`: {Enable: []string{"ImagePolicyWebhook"}},
		"no such file":                              {ConfigFile: filepath.Join(t.TempDir(), "absent")},
		"kind: AdmissionConfiguration":              file(""),
		"line 4":                                    file(head + "- {name"),
		`unknown field "plugin"`:                    file(head + "plugin: []"),
		`unknown plugin "PodSecurty"`:               file(head + "- {name: PodSecurty}"),
		"PodSecurity has two entries":               file(head + enforcing("baseline") + enforcing("restricted")),
		"the path of PodSecurity":                   file(head + "- {name: PodSecurity, path: absent.yaml}"),
		"enforce: must be one of":                   file(head + enforcing("strict")),
		"line 6 starts a second YAML document":      file(head + enforcing("baseline") + "---\n" + head),
		"PodSecurity: line 2 starts a second YAML":  file(head + "- {name: PodSecurity, path: " + writeFile(t, "a: 1\n---\nb: 2") + "}"),
		"is missing in its configuration":           file(head + "- {name: PodSecurity, path: " + writeFile(t, "password: hunter2") + "}"),
		"users: two are named": file(head + "- {name: ValidatingAdmissionWebhook, configuration: {kubeConfigFile: " +
			writeFile(t, "users: [{name: a, user: {token: hunter2}}, {name: a}]") + "}}"),
		"it must have apiVersion": file("password: hunter2"),
		"absent-manifests":        file(head + absentManifests),
	} {
		_, err := Load(selection)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), selection.ConfigFile) {
			t.Errorf("got %v, want %q and the file's name", err, want)
		} else if strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%v quotes a secret", err)
		}
	}
}

func TestConfigsAreEqualByMeaning(t *testing.T) {
	read := func(text string) *Config { return load(t, config.Admission{ConfigFile: writeFile(t, text)}) }
	clean := head + enforcing("baseline")
	if !read(clean).Equal(read("\ufeff# Saved on Windows.\r\n\r\n" + strings.ReplaceAll(clean, "\n", "\r\n"))) {
		t.Error("a byte-order mark, a comment or the line endings made a difference")
	}
	if read(clean).Equal(read(head + enforcing("restricted"))) {
		t.Error("another level made no difference")
	}
}

func TestAFileInTheOlderFormConfiguresItsPlugin(t *testing.T) {
	c := load(t, config.Admission{
		Enable:     []string{"PodNodeSelector"},
		ConfigFile: writeFile(t, "podNodeSelectorPluginConfig:\n  clusterDefaultNodeSelector: zone=a\n"),
	})
	const want = `{"podNodeSelectorPluginConfig":{"clusterDefaultNodeSelector":"zone=a"}}`
	if got := string(c.texts["PodNodeSelector"]); got != want || len(c.texts) != 1 {
		t.Errorf("got %q, want only %s", c.texts, want)
	}
}
