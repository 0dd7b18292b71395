package yamlfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestEveryFormReadsAsTheCleanFile(t *testing.T) {
	const clean = "a: yes\nb: [c]\n"
	for _, text := range []string{
		clean, "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"), "---\n" + clean + "---\n# end\n", clean + "...\n",
		"---\n# Source: a template\n---\n" + clean, "%YAML 1.1\n---\n" + clean, "# note\n\n" + clean, "{a: yes, b: [c]}",
		"{\n\t\"a\": true,\n\t\"b\": [\"c\"]\n}", "<<: {a: no, b: [c]}\na: yes", "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
	} {
		if got, err := Read(write(t, text)); err != nil || string(got) != `{"a":true,"b":["c"]}` {
			t.Errorf("%q is read as %s, %v", text, got, err)
		}
	}
}

func wantNamed(t *testing.T, text string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("%q: got %v, want %q and no secret", text, err, want)
	}
}

func TestAMistakeIsNamedAndQuotesNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"a: 1\n---\nb: hunter2":               "line 2 starts a second YAML document",
		"{\"a\": 1}\n{\"b\": \"hunter2\"}":    "line 2: did not find expected <document start>",
		"a: 1\nb:\n  c: 1\n  d: 2\n e: 3\nf:": "line 5: did not find expected key",
		"a: 1\nb: 2\na: hunter2":              "line 3: a is set twice (first on line 1)",
		"keys: [{name: a, secret:hunter2}]":   "line 1, column 18",
		"secret: !!int hunter2":               "no form in JSON",
		"secret: {{hunter2: 1}: 2}":           "a key is not a name",
		"\nsecret: *hunter2":                  "line 2: a value starts with *",
		"hunter2,ann,1":                       "must be a map",
		"users: [“hunter2”]":                  "typographic quotes",
		"a: 1\n# caf\xe9":                     "line 2 is not UTF-8",
	} {
		_, err := Read(write(t, text))
		wantNamed(t, text, err, want)
	}
}

func TestAKubeconfigsMistakeIsNamedAndQuotesNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"users: []\n---\nusers: []":                                       "second YAML document",
		"users: [{name: a, user: {token: hunter2}}, {name: a}]":           `users: two are named "a"`,
		"users: [{user: {client-key: LS0tLS1CRUdJThunter2}}]":             "users[0]: client-key takes a path",
		"clusters: [{cluster: {server: 'https://u:hunter2%@h'}}]":         "clusters[0]: server must be a URL",
		"clusters: [{cluster: {proxy-url: 'ftp://u:hunter2@h'}}]":         "proxy-url must be a URL",
		"users: [{user: {tokenFile: " + write(t, "\ufeffhunter2") + "}}]": "has a byte order mark",
	} {
		wantNamed(t, text, CheckKubeconfig(write(t, text)), want)
	}
	sound := "clusters: [{name: a, cluster: {server: 'https://u:p@h/?a=b'}}]\nusers: [{name: a, user: {tokenFile: " + write(t, "t") + "}}]"
	if err := CheckKubeconfig(write(t, sound)); err != nil {
		t.Error(err)
	}
}
