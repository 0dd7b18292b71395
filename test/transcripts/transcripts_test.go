// Package transcripts holds requests with kube-apiserver's answers, and replays them on Bulkhead.
package transcripts

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/transcript"
)

var (
	record    = flag.Bool("record", false, "rewrite the recorded answers from kube-apiserver")
	reference = flag.Bool("reference", false, "check the recorded answers against kube-apiserver")
)

// Every transcript must pass on each of these.
var configurations = []struct {
	name    string
	options func(*testing.T) harness.Options
}{
	{"default", func(*testing.T) harness.Options { return harness.Options{Set: []string{"allowPrivileged=true"}} }},
	{"no-cacher", func(*testing.T) harness.Options {
		return harness.Options{Set: []string{"allowPrivileged=true", "plugins.cacher.enabled=false"}}
	}},
	{"sqlite", onBackend("storage-sqlite")},
	{"postgres", onBackend("storage-postgres")},
	{"memory", onBackend("storage-memory")},
}

func onBackend(backend string) func(*testing.T) harness.Options {
	return func(t *testing.T) harness.Options {
		return harness.Options{Set: append(harness.UseStorage(t, backend), "allowPrivileged=true")}
	}
}

// onEachBackend is for transcripts that need a server of their own. The reference is run only once.
func onEachBackend(t *testing.T, test func(t *testing.T, storage []string)) {
	if *record || *reference {
		test(t, nil)
		return
	}
	for _, backend := range harness.Backends {
		t.Run(backend, func(t *testing.T) {
			t.Parallel()
			test(t, harness.UseStorage(t, backend))
		})
	}
}

// judge decides about one step, given its answer and whatever went wrong in getting it.
type judge func(step *transcript.Step, answer []string, err error) error

func TestTranscripts(t *testing.T) {
	if *record || *reference {
		t.Run("reference", func(t *testing.T) {
			server := harness.StartReference(t, harness.ReferenceOptions{})
			if *record {
				playAll(t, server.Endpoint, keepAnswer)
			} else {
				playAll(t, server.Endpoint, checkReference)
			}
		})
		return
	}
	for _, configuration := range configurations {
		t.Run(configuration.name, func(t *testing.T) {
			t.Parallel()
			playAll(t, harness.StartBulkhead(t, configuration.options(t)).Endpoint, checkBulkhead)
		})
	}
}

func keepAnswer(step *transcript.Step, answer []string, err error) error {
	step.Recorded = answer
	return err
}

func checkReference(step *transcript.Step, answer []string, err error) error {
	return errors.Join(err, step.CheckReference(answer))
}

func checkBulkhead(step *transcript.Step, answer []string, err error) error {
	return errors.Join(err, step.Check(answer))
}

// playAll runs the scripts that need the server to themselves one by one, and then the rest together.
func playAll(t *testing.T, server harness.Endpoint, decide judge) {
	for _, script := range loadScripts(t) {
		t.Run(script.Name, func(t *testing.T) {
			if !script.Alone {
				t.Parallel()
			}
			play(t, server, script, decide)
		})
	}
}

func play(t *testing.T, server harness.Endpoint, script *transcript.Script, decide judge, preparations ...func(*transcript.Session)) {
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: script.Name}}
	options := metav1.CreateOptions{FieldManager: "transcript"}
	if _, err := server.Client(harness.Admin).CoreV1().Namespaces().Create(t.Context(), namespace, options); err != nil {
		t.Fatalf("create the script's namespace: %v", err)
	}
	session := transcript.NewSession(server, script.Name)
	defer session.Close()
	startStandIns(t, script, session)
	for _, prepare := range preparations {
		prepare(session)
	}
	for _, step := range script.Steps {
		answer, err := session.Play(t.Context(), step)
		if err := decide(step, answer, err); err != nil {
			t.Errorf("\n%s:%d: %s %s\n%v", script.Path, step.Line, step.Method, step.Target, err)
		}
	}
	if *record && !t.Failed() {
		if err := os.WriteFile(script.Path, []byte(script.Format()), 0o644); err != nil {
			t.Error(err)
		}
	}
}

func loadScripts(t *testing.T) []*transcript.Script {
	t.Helper()
	paths, err := filepath.Glob("testdata/*/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no transcripts in testdata: %v", err)
	}
	scripts := make([]*transcript.Script, len(paths))
	for i, path := range paths {
		if scripts[i], err = transcript.Load(path); err != nil {
			t.Fatal(err)
		}
	}
	return scripts
}
