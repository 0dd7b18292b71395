// Package controlplane runs Kubernetes' other programs, unmodified, against Bulkhead: the controller
// manager, the scheduler, Helm, and kubectl on its way to a kubelet. With -reference the same tests
// run against kube-apiserver, and with -record they also keep the errors that are logged there.
package controlplane

import (
	"context"
	"flag"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

var (
	record    = flag.Bool("record", false, "run against kube-apiserver, and record the errors that are logged there")
	reference = flag.Bool("reference", false, "run against kube-apiserver")
)

// timeout bounds every wait. Only a failing test spends it.
const timeout = 2 * time.Minute

// cluster is an API server, with its administrator's tools aimed at one namespace.
type cluster struct {
	harness.Endpoint
	client    kubernetes.Interface
	home      string
	namespace string
}

// setting is one option of the server, as Bulkhead's key and as kube-apiserver's flag.
type setting struct{ key, flag, value string }

func startCluster(t *testing.T, settings ...setting) cluster {
	var set, flags []string
	for _, s := range settings {
		set, flags = append(set, s.key+"="+s.value), append(flags, s.flag+"="+s.value)
	}
	c := cluster{home: t.TempDir(), namespace: metav1.NamespaceDefault}
	if *record || *reference {
		c.Endpoint = harness.StartReference(t, harness.ReferenceOptions{Args: flags}).Endpoint
	} else {
		c.Endpoint = harness.StartBulkhead(t, harness.Options{Set: set}).Endpoint
	}
	c.client = c.Client(harness.Admin)
	check(t, c.WriteKubeconfig(filepath.Join(c.home, "kubeconfig"), harness.Admin))
	return c
}

// in creates a namespace, and returns the cluster aimed at it.
func (c cluster) in(t *testing.T, namespace string) cluster {
	_, err := c.client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, metav1.CreateOptions{})
	check(t, err)
	c.namespace = namespace
	return c
}

// command takes a line for kubectl or helm, which is split at spaces.
func (c cluster) command(line string, env ...string) harness.Command {
	words := strings.Fields(line)
	return harness.Command{
		Program: "tools/" + words[0],
		Args:    append([]string{"--namespace=" + c.namespace}, words[1:]...),
		Env:     append(env, "KUBECONFIG="+filepath.Join(c.home, "kubeconfig"), "HOME="+c.home),
	}
}

// run returns the standard output of a line that must succeed.
func (c cluster) run(t *testing.T, line string) string {
	t.Helper()
	return expect(t, c.command(line), 0).Stdout
}

func (c cluster) apply(t *testing.T, manifest string) {
	t.Helper()
	command := c.command("kubectl apply -f -")
	command.Stdin = manifest
	expect(t, command, 0)
}

func expect(t *testing.T, command harness.Command, exitCode int) harness.Result {
	t.Helper()
	result, err := command.Run()
	check(t, err)
	if result.ExitCode != exitCode {
		t.Fatalf("%s %s: exit %d, want %d:\n%s%s", command.Program, command.Args, result.ExitCode, exitCode, result.Stdout, result.Stderr)
	}
	return result
}

func match(t *testing.T, text, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		t.Fatalf("want %#q in:\n%s", pattern, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	err := wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, timeout, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

// awaitOutput returns the groups of pattern's first match in what a program prints.
func awaitOutput(t *testing.T, program *harness.Program, pattern string) (groups []string) {
	t.Helper()
	wanted := regexp.MustCompile(pattern)
	eventually(t, "the output has "+pattern, func() bool {
		running := program.Running()
		if groups = wanted.FindStringSubmatch(program.Log()); groups == nil && !running {
			t.Fatalf("the program ended without printing %#q", pattern)
		}
		return groups != nil
	})
	return groups
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
