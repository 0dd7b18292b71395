package docs

import (
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"k8s.io/client-go/util/cert"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// example is a piece of YAML that the docs show.
type example struct {
	place, text string
	// files holds the blocks of the same page whose first line is "# NAME.yaml", by that name.
	files map[string]string
}

func TestExamples(t *testing.T) {
	t.Parallel()
	checkAll(t, slices.DeleteFunc(examples(t), usesRateLimit))
}

func TestExamplesThatUseTheExamplePlugin_Slow(t *testing.T) {
	t.Parallel()
	plugins := t.TempDir()
	build := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(plugins, "bulkhead-ratelimit"))
	build.Dir = filepath.Join(root, "examples", "ratelimit")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	others := func(e example) bool { return !usesRateLimit(e) }
	checkAll(t, slices.DeleteFunc(examples(t), others), "--set", "pluginDir="+plugins)
}

func usesRateLimit(e example) bool { return strings.Contains(e.text, "use: ratelimit") }

func TestWrongExamplesAreCaught(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"lisen: x": `unknown setting "lisen"`,
		"plugins: {storage: {config: {endpoint: a}}}": `unknown key "endpoint"`,
		"audit: {policyFile: policy.yaml}":            "# policy.yaml",
		"- {verbs: [get]}":                            "must be a map",
		"apiVersion: v1\nkind: [":                     "yaml:",
		"apiVersion: v1\nkind: Pod\n---\nlisten: x":   "apiVersion and a kind",
	} {
		if err := check(t, example{text: text}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

var namedFile = regexp.MustCompile(`^# (\S+\.yaml)\n`)

// examples returns every YAML block of every page, config.yaml, and the files in examples/.
func examples(t *testing.T) (all []example) {
	for name, content := range readAll(t, ".md", ".yaml") {
		if path.Ext(name) == ".yaml" {
			if name == "config.yaml" || path.Dir(name) == "examples" {
				all = append(all, example{place: name, text: content})
			}
			continue
		}
		blocks, _ := splitPage(content)
		files := map[string]string{}
		for _, b := range blocks {
			if b.language != "yaml" && b.language != "yml" {
				continue
			}
			all = append(all, example{place: fmt.Sprintf("%s:%d", name, b.line), text: b.text, files: files})
			if found := namedFile.FindStringSubmatch(b.text); found != nil {
				files[found[1]] = b.text
			}
		}
	}
	return all
}

func checkAll(t *testing.T, examples []example, flags ...string) {
	if len(examples) == 0 {
		t.Fatal("no example was found")
	}
	for _, e := range examples {
		t.Run(e.place, func(t *testing.T) {
			t.Parallel()
			if err := check(t, e, flags...); err != nil {
				t.Errorf("%v\nin:\n%s", err, e.text)
			}
		})
	}
}

// check takes an example for Kubernetes objects if it has an apiVersion, and else for a whole config file.
func check(t *testing.T, e example, flags ...string) error {
	documents, err := parse(e.text)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(documents, func(document any) bool { return has(document, "apiVersion") }) {
		for _, document := range documents {
			if !has(document, "apiVersion") || !has(document, "kind") {
				return errors.New("each document must have an apiVersion and a kind, since one has an apiVersion")
			}
		}
		return nil
	}

	folder, text := t.TempDir(), e.text
	for _, name := range namedPaths(documents, "") {
		content, err := e.contentOf(name)
		if err != nil {
			return err
		}
		write(t, filepath.Join(folder, name), content)
		if path.IsAbs(name) {
			whole := regexp.MustCompile(`([\s\["'])` + regexp.QuoteMeta(name))
			text = whole.ReplaceAllString(text, "${1}."+name)
		}
	}
	write(t, filepath.Join(folder, "example.yaml"), text)
	bulkhead, err := harness.Executable("bulkhead")
	if err != nil {
		t.Fatal(err)
	}
	arguments := append([]string{"config", "check", "--config", "example.yaml", "--data-dir", "data"}, flags...)
	command := exec.CommandContext(t.Context(), bulkhead, arguments...)
	command.Dir, command.Env = folder, []string{"TMPDIR=" + os.TempDir()}
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("bulkhead config check: %w: %s", err, output)
	}
	return nil
}

func parse(text string) (documents []any, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document any
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, err
		}
		documents = append(documents, document)
	}
}

func has(document any, key string) bool {
	object, _ := document.(map[string]any)
	return object[key] != nil
}

var pathKey = regexp.MustCompile(`Files?$|^kubeconfig$`)

// namedPaths returns the files that a value under key names, at any depth.
func namedPaths(value any, key string) (paths []string) {
	switch value := value.(type) {
	case map[string]any:
		for key, member := range value {
			paths = append(paths, namedPaths(member, key)...)
		}
	case []any:
		for _, item := range value {
			paths = append(paths, namedPaths(item, key)...)
		}
	case string:
		if value != "" && pathKey.MatchString(key) {
			paths = append(paths, value)
		}
	}
	return paths
}

// One pair stands for every certificate and key, so that any two belong together.
var certificate, privateKey, pairErr = cert.GenerateSelfSignedCertKey("localhost", nil, nil)

// contentOf makes up a file that the example names.
func (e example) contentOf(name string) (string, error) {
	switch ending := path.Ext(name); {
	case e.files[path.Base(name)] != "":
		return e.files[path.Base(name)], nil
	case strings.HasSuffix(name, "ca.crt"):
		_, issuer := pem.Decode(certificate)
		return string(issuer), pairErr
	case ending == ".crt", ending == ".pub":
		return string(certificate), pairErr
	case ending == ".key":
		return string(privateKey), pairErr
	case ending == ".dsn":
		return "postgres://bulkhead@127.0.0.1:1/bulkhead\n", nil
	case ending == ".csv":
		return "token,user,uid\n", nil
	case ending == ".kubeconfig":
		return `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1:1"}}]}`, nil
	case strings.Contains(name, "password"):
		return "password\n", nil
	}
	return "", fmt.Errorf("show %s on the same page, in a block that starts with %q, or add its kind to contentOf",
		name, "# "+path.Base(name))
}

func write(t *testing.T, name, content string) {
	t.Helper()
	err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o700), os.WriteFile(name, []byte(content), 0o600))
	if err != nil {
		t.Fatal(err)
	}
}
