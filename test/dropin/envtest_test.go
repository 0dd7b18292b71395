package dropin

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestEightEnvironmentsLeaveNothingBehind(t *testing.T) {
	ctx, dir := bounded(t), assets(t)
	temporary, err := os.MkdirTemp("", "e") // Short, or else the sockets would go elsewhere.
	check(t, err)
	defer func() { _ = os.RemoveAll(temporary) }()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("KUBEBUILDER_ASSETS", dir)

	var environments [8]envtest.Environment
	var starts, stops errgroup.Group
	for i := range environments {
		environment := &environments[i]
		// A watch lasts half an hour, so one that held up Stop would outlast this.
		environment.ControlPlaneStartTimeout, environment.ControlPlaneStopTimeout = timeout, timeout/4
		starts.Go(func() error {
			config, err := environment.Start()
			if err != nil {
				return err
			}
			configMaps := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(metav1.NamespaceDefault)
			if _, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "same"}}, metav1.CreateOptions{}); err != nil {
				return err
			}
			if _, err := configMaps.Watch(ctx, metav1.ListOptions{}); err != nil {
				return err
			}
			user, err := environment.AddUser(envtest.User{Name: "nobody"}, nil)
			if err != nil {
				return err
			}
			if _, err := kubernetes.NewForConfigOrDie(user.Config()).CoreV1().Secrets("").List(ctx, metav1.ListOptions{}); !apierrors.IsForbidden(err) {
				return fmt.Errorf("a user with no role lists Secrets: %w", err)
			}
			return nil
		})
	}
	if err := starts.Wait(); err != nil {
		t.Error(err)
	}
	processes := descendants(t, os.Getpid())
	for i := range environments {
		stops.Go(environments[i].Stop)
	}
	check(t, stops.Wait())

	if len(processes) < 3*len(environments) {
		t.Errorf("only these ran: %v", processes)
	}
	for pid, name := range processes {
		if harness.Alive(pid) || strings.Contains(name, "controllers") {
			t.Errorf("%s ran, and is alive: %t", name, harness.Alive(pid))
		}
	}
	if left, err := os.ReadDir(temporary); err != nil || len(left) > 0 {
		t.Errorf("left behind: %v, %v", left, err)
	}
}

// descendants maps each pid to the name that its program was called by.
func descendants(t *testing.T, root int) map[int]string {
	found := map[int]string{}
	statuses, err := filepath.Glob("/proc/[0-9]*/status")
	check(t, err)
	for _, path := range statuses {
		status, _ := os.ReadFile(path) // It may have ended.
		if !strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", root)) {
			continue
		}
		var pid int
		_, err := fmt.Sscanf(path, "/proc/%d/status", &pid)
		check(t, err)
		line, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "cmdline"))
		program, _, _ := strings.Cut(string(line), "\x00")
		found[pid] = filepath.Base(program)
		maps.Copy(found, descendants(t, pid))
	}
	return found
}

func TestEnvtestReplacesOnlyItsOwnLinks(t *testing.T) {
	kubectl := tool(t, "tools/kubectl")
	t.Setenv("PATH", filepath.Dir(kubectl))
	dir := assets(t)
	if target, err := os.Readlink(filepath.Join(dir, "kubectl")); target != kubectl {
		t.Errorf("kubectl leads to %q: %v", target, err)
	}

	etcd := filepath.Join(dir, "etcd")
	check(t, os.Remove(etcd))
	check(t, os.Symlink("/moved/bulkhead-storage-etcd", etcd))
	check(t, harness.FillAssets(dir))
	if output, code := run(t, etcd, "--help"); code != 0 || !strings.Contains(output, "\n  --unsafe-no-fsync\n") {
		t.Errorf("etcd --help exits with %d: %s", code, output)
	}

	check(t, os.Remove(etcd))
	check(t, os.WriteFile(etcd, []byte("the real one"), 0o700))
	err := harness.FillAssets(dir)
	if content, _ := os.ReadFile(etcd); err == nil || !strings.Contains(err.Error(), "not one of Bulkhead's links") || string(content) != "the real one" {
		t.Errorf("over another etcd: %v", err)
	}
}
