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

const defaultBackend = "storage-etcd"

// judge decides about one step, given its answer and whatever went wrong in getting it.
type judge func(step *transcript.Step, answer []string, err error) error

func TestTranscripts(t *testing.T) {
	t.Parallel()
	switch {
	case *record:
		playAll(t, harness.StartReference(t, harness.ReferenceOptions{}).Endpoint, keepAnswer)
	case *reference:
		playAll(t, harness.StartReference(t, harness.ReferenceOptions{}).Endpoint, checkReference)
	default:
		playOnBulkhead(t, nil)
	}
}

func TestOtherBackends_Slow(t *testing.T) {
	onlyOnBulkhead(t)
	t.Parallel()
	for _, backend := range harness.Backends {
		if backend == defaultBackend {
			continue
		}
		for name, test := range map[string]func(*testing.T, []string){
			"transcripts": playOnBulkhead, "secured": playSecured, "optional-admission": playOptionalAdmission,
		} {
			t.Run(backend+"/"+name, func(t *testing.T) {
				t.Parallel()
				test(t, harness.UseStorage(t, backend))
			})
		}
	}
}

func TestNoCacher_Slow(t *testing.T) {
	onlyOnBulkhead(t)
	t.Parallel()
	playOnBulkhead(t, []string{"plugins.cacher.enabled=false"})
}

func onlyOnBulkhead(t *testing.T) {
	if *record || *reference {
		t.Skip("this test is about Bulkhead")
	}
}

func playOnBulkhead(t *testing.T, settings []string) {
	server := harness.StartBulkhead(t, harness.Options{Set: append(settings, "allowPrivileged=true", "kubelet.insecureSkipVerify=true")})
	playAll(t, server.Endpoint, checkBulkhead)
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
