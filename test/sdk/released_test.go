package sdk

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// released is the commit of the first release.
const released = "12abd5f67f71445bd94e48d76c945336c430b0a5"

// buildReleased builds programs from the release's source, and returns the folder that holds them. It
// uses the Makefile's flags, so that the compiled libraries are shared with today's.
func buildReleased(t *testing.T, folders ...string) string {
	checkout := shell{t: t, dir: root(t)}
	err := exec.CommandContext(t.Context(), "git", "-C", checkout.dir, "cat-file", "-e", released).Run()
	if err != nil {
		report := t.Skipf
		if os.Getenv("CI") == "true" {
			report = t.Fatalf
		}
		report("this checkout lacks the released commit %s (%v): fetch the whole history", released, err)
	}
	source, built := shell{t: t, dir: t.TempDir()}, t.TempDir()
	archive := filepath.Join(source.dir, "source.tar")
	checkout.run("git", "archive", "--output", archive, released, "sdk", "host", "plugins", "examples")
	source.run("tar", "-xf", archive)
	for _, folder := range folders {
		module := shell{t, filepath.Join(source.dir, folder), []string{"GOWORK=off", "GOGC=300"}}
		name := filepath.Base(folder)
		if name != "bulkhead" {
			name = "bulkhead-" + name
		}
		module.run("go", "build", "-buildvcs=false", "-ldflags=-w", "-o", filepath.Join(built, name))
	}
	return built
}

func TestReleasedPluginsStillServe(t *testing.T) {
	t.Parallel()
	plugins := buildReleased(t,
		"examples/ratelimit", "plugins/storage-memory", "plugins/cacher", "plugins/allocator-bitmap")
	// Under another name, a plugin can't be mistaken for today's beside the host.
	for _, name := range []string{"storage-memory", "cacher", "allocator-bitmap"} {
		check(t, os.Rename(filepath.Join(plugins, "bulkhead-"+name), filepath.Join(plugins, "bulkhead-old-"+name)))
	}
	b := harness.StartBulkhead(t, harness.Options{Set: []string{
		"pluginDir=" + strconv.Quote(plugins),
		"plugins.storage.use=old-storage-memory",
		"plugins.cacher.use=old-cacher",
		"plugins.allocator.use=old-allocator-bitmap",
		"plugins.limiter={use: ratelimit, config: {perSecond: 0.001, burst: 1}}",
		"chain=[request-info, authenticate, limiter, flowcontrol, authorize]",
	}})

	get(t, b, harness.Alice, "/version", http.StatusOK)
	_, body := get(t, b, harness.Alice, "/version", http.StatusTooManyRequests)
	if body != "You are over your rate limit.\n" {
		t.Errorf("the refusal was %q", body)
	}
	awaitStatus(t, b, `limiter/forget-idle-users +succeeded`)

	services := b.Client(harness.Admin).CoreV1().Services("default")
	named := metav1.ListOptions{FieldSelector: "metadata.name=web", TimeoutSeconds: new(int64(60))}
	watcher, err := services.Watch(t.Context(), named)
	check(t, err)
	defer watcher.Stop()
	await(t, `bulkhead_cacher_watchers{[^}]*resource="services[^}]*} [1-9]`, func() string {
		_, metrics := get(t, b, harness.Admin, "/metrics", http.StatusOK)
		return metrics
	})
	created, err := services.Create(t.Context(), &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: "web"},
		Spec:       corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
	check(t, err)
	event := <-watcher.ResultChan()
	if got, ok := event.Object.(*corev1.Service); !ok || got.UID != created.UID || got.Spec.ClusterIP == "" {
		t.Errorf("the watch gave %+v, want the new Service with an address", event)
	}

	listed, err := services.List(t.Context(), metav1.ListOptions{FieldSelector: named.FieldSelector})
	check(t, err)
	if len(listed.Items) != 1 || listed.Items[0].UID != created.UID {
		t.Errorf("the list gave %v, want the new Service", listed.Items)
	}
}
