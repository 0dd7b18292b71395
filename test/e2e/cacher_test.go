package e2e

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// cachedServer is a server whose reads come from its cacher.
type cachedServer struct {
	*harness.Bulkhead
	t          *testing.T
	ctx        context.Context
	client     kubernetes.Interface
	configMaps typedcore.ConfigMapInterface
}

func startCached(t *testing.T, settings ...string) *cachedServer {
	// The aggregator watches ConfigMaps too, and these tests count what happens to their watchers.
	server := harness.StartBulkhead(t, harness.Options{Set: append(settings, "plugins.aggregator.enabled=false")})
	client := server.Client(harness.Admin)
	s := &cachedServer{Bulkhead: server, t: t, ctx: bounded(t), client: client, configMaps: client.CoreV1().ConfigMaps(namespace)}
	s.watchNamespaces()
	s.awaitCacher()
	return s
}

func onEtcd(etcd *harness.Etcd) string {
	return fmt.Sprintf("plugins.storage.config.endpoints=[%q]", etcd.URL)
}

// watchNamespaces keeps a watch open for awaitCacher, since the host's own never go to the cacher.
func (s *cachedServer) watchNamespaces() {
	watcher, err := s.client.CoreV1().Namespaces().Watch(s.ctx, metav1.ListOptions{FieldSelector: "metadata.name=none"})
	check(s.t, err)
	s.t.Cleanup(watcher.Stop)
}

// awaitCacher returns once the watch of namespaces has gone over to the cacher.
func (s *cachedServer) awaitCacher() {
	s.t.Helper()
	eventually(s.t, "the cacher is in use", func() bool { return s.sum("bulkhead_cacher_watchers", `resource="namespaces"`) > 0 })
}

// sum adds up a metric's series that have all the labels.
func (s *cachedServer) sum(metric string, labels ...string) (total float64) {
	s.t.Helper()
	page, err := s.client.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(s.ctx)
	check(s.t, err)
	for _, series := range regexp.MustCompile(`(?m)^`+metric+`(\{.*\})? (\S+)$`).FindAllStringSubmatch(string(page), -1) {
		value, err := strconv.ParseFloat(series[2], 64)
		check(s.t, err)
		for _, label := range labels {
			if !strings.Contains(series[1], label) {
				value = 0
			}
		}
		total += value
	}
	return total
}

func (s *cachedServer) pluginPID(folder string) (pid int) {
	s.t.Helper()
	eventually(s.t, folder+" runs", func() bool {
		pids, err := s.PluginPIDs()
		check(s.t, err)
		pid = pids[folder]
		return pid != 0
	})
	return pid
}

// create makes a ConfigMap with size bytes of data, and returns its resourceVersion.
func (s *cachedServer) create(name string, size int) string {
	s.t.Helper()
	created, err := s.configMaps.Create(s.ctx, &corev1.ConfigMap{ObjectMeta: named(name), Data: map[string]string{"x": strings.Repeat("x", size)}}, metav1.CreateOptions{})
	check(s.t, err)
	return created.ResourceVersion
}

func (s *cachedServer) watch(options metav1.ListOptions) watch.Interface {
	s.t.Helper()
	// A connection of its own, so that what this watch leaves unread holds up no other request.
	config := s.Config(harness.Admin)
	config.NextProtos, config.DisableCompression = []string{"http/1.1"}, true
	watcher, err := kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(namespace).Watch(s.ctx, options)
	check(s.t, err)
	s.t.Cleanup(watcher.Stop)
	return watcher
}

func wantEvent(t *testing.T, watcher watch.Interface, kind watch.EventType, name string) {
	t.Helper()
	event := <-watcher.ResultChan()
	object, ok := event.Object.(metav1.Object)
	if !ok {
		t.Fatalf("got %+v, want %s %s", event, kind, name)
	}
	if event.Type != kind || object.GetName() != name {
		t.Fatalf("got %s %s, want %s %s", event.Type, object.GetName(), kind, name)
	}
}

// servedFromMemory repeats read until a round of it costs storage no read of the resource. A
// starved machine can make the cacher miss a turn.
func (s *cachedServer) servedFromMemory(resource string, read func()) {
	s.t.Helper()
	label := fmt.Sprintf("resource=%q", resource)
	eventually(s.t, resource+" are read from the cacher", func() bool {
		before := s.sum("etcd_requests_total", label)
		read()
		return s.sum("etcd_requests_total", label) == before
	})
}

func TestEveryStoredResourceButEventsIsListedFromMemory_Slow(t *testing.T) {
	t.Parallel()
	s := startCached(t, "plugins.cacher.config.resources={deployments.apps: {cached: false}}")
	lists, err := s.client.Discovery().ServerPreferredResources()
	check(t, err)
	for _, list := range lists {
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Verbs.String(), "watch") {
				continue
			}
			root := "/apis"
			if list.GroupVersion == "v1" {
				root = "/api"
			}
			read := func() {
				check(t, s.client.CoreV1().RESTClient().Get().AbsPath(root, list.GroupVersion, resource.Name).Do(s.ctx).Error())
			}
			if resource.Name != "events" && resource.Name != "deployments" {
				s.servedFromMemory(resource.Name, read)
				continue
			}
			label := fmt.Sprintf("resource=%q", resource.Name)
			before := s.sum("etcd_requests_total", label)
			if read(); s.sum("etcd_requests_total", label) == before {
				t.Errorf("%s are uncached, yet their list did not read storage", resource.Name)
			}
		}
	}
}

func TestSnapshotsAndStaleGetsComeFromMemory(t *testing.T) {
	t.Parallel()
	s := startCached(t, "plugins.cacher.config.resources.configmaps.windowBytes=100000")
	s.create("a", 1)
	second := s.create("b", 1)
	page, err := s.configMaps.List(s.ctx, metav1.ListOptions{Limit: 1})
	check(t, err)
	check(t, s.configMaps.Delete(s.ctx, "b", metav1.DeleteOptions{}))
	readPast := func() {
		next, err := s.configMaps.List(s.ctx, metav1.ListOptions{Continue: page.Continue})
		check(t, err)
		exact, err := s.configMaps.List(s.ctx, metav1.ListOptions{ResourceVersion: second, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
		check(t, err)
		if len(next.Items) != 1 || len(exact.Items) != 2 {
			t.Fatalf("the second page has %d items and the exact list %d, want 1 and 2", len(next.Items), len(exact.Items))
		}
		_, err = s.configMaps.Get(s.ctx, "a", metav1.GetOptions{ResourceVersion: "0"})
		check(t, err)
	}
	s.servedFromMemory("configmaps", readPast)
	for _, metric := range []string{"objects", "window_events", "window_bytes", "window_seconds"} {
		if s.sum("bulkhead_cacher_"+metric, `resource="configmaps"`) <= 0 {
			t.Errorf("bulkhead_cacher_%s shows nothing", metric)
		}
	}

	s.create("overflows-the-window", 200_000)
	before := s.sum("etcd_requests_total", `resource="configmaps"`)
	if readPast(); s.sum("etcd_requests_total", `resource="configmaps"`) < before+2 {
		t.Error("revisions from before the window were not read from storage")
	}
}

// A Job is stored with no labels, and gets its template's whenever it is read.
func TestSelectorsSeeLabelsThatDecodingAdds(t *testing.T) {
	t.Parallel()
	s := startCached(t)
	jobs := s.client.BatchV1().Jobs(namespace)
	spec := corev1.PodSpec{RestartPolicy: corev1.RestartPolicyNever, Containers: []corev1.Container{{Name: "main", Image: "image"}}}
	_, err := jobs.Create(s.ctx, &batchv1.Job{ObjectMeta: named("once"), Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: spec}}}, metav1.CreateOptions{})
	check(t, err)
	s.servedFromMemory("jobs", func() {
		list, err := jobs.List(s.ctx, metav1.ListOptions{LabelSelector: "job-name=once"})
		if check(t, err); len(list.Items) != 1 {
			t.Fatalf("got %d Jobs, want 1", len(list.Items))
		}
	})
}

func TestFrozenCacherHoldsUpNeitherListsNorWatches(t *testing.T) {
	t.Parallel()
	s := startCached(t)
	watcher := s.watch(metav1.ListOptions{})
	frozen := s.pluginPID("cacher")
	check(t, syscall.Kill(frozen, syscall.SIGSTOP))
	s.create("during", 1)
	list, err := s.configMaps.List(s.ctx, metav1.ListOptions{})
	if check(t, err); len(list.Items) != 1 {
		t.Errorf("got %d items, want 1", len(list.Items))
	}
	wantEvent(t, watcher, watch.Added, "during")
	// This fails if the answers came only once the supervisor had replaced the process.
	check(t, syscall.Kill(frozen, syscall.SIGCONT))

	eventually(t, "the watch is back on the cacher", func() bool { return s.sum("bulkhead_cacher_watchers", `resource="configmaps"`) == 1 })
	s.create("after", 1)
	wantEvent(t, watcher, watch.Added, "after")
	if sent := s.sum("apiserver_watch_events_total", `resource="configmaps"`); sent != 2 {
		t.Errorf("apiserver_watch_events_total is %v, want 2", sent)
	}
}
