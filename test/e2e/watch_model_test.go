package e2e

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// podHistory is the naive model: all Pods, by namespace and name, after each write.
type podHistory struct {
	*cachedServer
	random   *rand.Rand
	versions []string
	states   []map[string]*corev1.Pod
}

var modelNamespaces = []string{metav1.NamespaceDefault, metav1.NamespacePublic}

func (h *podHistory) pick(choices ...string) string { return choices[h.random.IntN(len(choices))] }

func (h *podHistory) write() {
	space, name := h.pick(modelNamespaces...), h.pick("a", "b", "c", "d", "e")
	pods, key := h.client.CoreV1().Pods(space), space+"/"+name
	state := maps.Clone(h.states[len(h.states)-1])
	pod := state[key].DeepCopy()
	next := map[string]string{h.pick("app", "tier"): h.pick("x", "y"), "serial": fmt.Sprint(len(h.states))}
	var err error
	switch {
	case pod == nil:
		spec := corev1.PodSpec{NodeName: h.pick("", "n1", "n2"), Containers: []corev1.Container{{Name: "main", Image: "image"}}}
		pod, err = pods.Create(h.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: next}, Spec: spec}, metav1.CreateOptions{})
		state[key] = pod
	case h.random.IntN(4) == 0:
		err = h.client.CoreV1().RESTClient().Delete().Namespace(space).Resource("pods").Name(name).Body(metav1.NewDeleteOptions(0)).Do(h.ctx).Into(pod)
		delete(state, key)
	case pod.Spec.NodeName == "" && h.random.IntN(2) == 0:
		check(h.t, pods.Bind(h.ctx, &corev1.Binding{ObjectMeta: named(name), Target: corev1.ObjectReference{Name: "n1"}}, metav1.CreateOptions{}))
		pod, err = pods.Get(h.ctx, name, metav1.GetOptions{})
		state[key] = pod
	default:
		pod.Labels = next
		pod, err = pods.Update(h.ctx, pod, metav1.UpdateOptions{})
		state[key] = pod
	}
	check(h.t, err)
	h.versions, h.states = append(h.versions, pod.ResourceVersion), append(h.states, state)
}

// podObserver is a list at some point of the history, and the watch that follows it.
type podObserver struct {
	namespace string
	labels    labels.Selector
	fields    fields.Selector
	start     int
	watcher   watch.Interface
}

func (o *podObserver) sees(pod *corev1.Pod) bool {
	return pod != nil && (o.namespace == "" || o.namespace == pod.Namespace) && o.labels.Matches(labels.Set(pod.Labels)) &&
		o.fields.Matches(fields.Set{"metadata.name": pod.Name, "spec.nodeName": pod.Spec.NodeName, "status.phase": string(pod.Status.Phase)})
}

func (h *podHistory) observe() *podObserver {
	present := len(h.states) - 1
	labelSelector, err := labels.Parse(h.pick("", "", "app=x", "app!=x", "tier", "!tier", "app in (x,y)", "tier notin (y),serial>40"))
	check(h.t, err)
	o := &podObserver{
		namespace: h.pick("", "", metav1.NamespaceDefault), labels: labelSelector, start: present,
		fields: fields.ParseSelectorOrDie(h.pick("", "", "spec.nodeName=n1", "spec.nodeName=", "spec.nodeName!=n1", "metadata.name=a", "status.phase=Pending")),
	}
	options := metav1.ListOptions{LabelSelector: o.labels.String(), FieldSelector: o.fields.String(), Limit: h.random.Int64N(4)}
	if h.random.IntN(2) == 0 {
		o.start = 1 + h.random.IntN(present)
		options.ResourceVersion, options.ResourceVersionMatch = h.versions[o.start], metav1.ResourceVersionMatchExact
	}
	var got, want []string
	pods, listed := h.client.CoreV1().Pods(o.namespace), ""
	for more := true; more; more = options.Continue != "" {
		page, err := pods.List(h.ctx, options)
		check(h.t, err)
		for _, pod := range page.Items {
			got = append(got, pod.Namespace+"/"+pod.Name+"@"+pod.ResourceVersion)
		}
		listed, options.Continue, options.ResourceVersion, options.ResourceVersionMatch = page.ResourceVersion, page.Continue, "", ""
	}
	for _, key := range slices.Sorted(maps.Keys(h.states[o.start])) {
		if pod := h.states[o.start][key]; o.sees(pod) {
			want = append(want, key+"@"+pod.ResourceVersion)
		}
	}
	if !slices.Equal(got, want) {
		h.t.Fatalf("the list of %+v is %q, want %q", o, got, want)
	}
	options.ResourceVersion, options.Limit = listed, 0
	o.watcher, err = pods.Watch(h.ctx, options)
	check(h.t, err)
	h.t.Cleanup(o.watcher.Stop)
	return o
}

// verify returns how many events it compared.
func (h *podHistory) verify(o *podObserver) (events int) {
	for i := o.start + 1; i < len(h.states); i++ {
		keys := maps.Clone(h.states[i-1])
		maps.Copy(keys, h.states[i])
		for key := range keys {
			before, after := h.states[i-1][key], h.states[i][key]
			kind := map[[2]bool]watch.EventType{{false, true}: watch.Added, {true, true}: watch.Modified, {true, false}: watch.Deleted}[[2]bool{o.sees(before), o.sees(after)}]
			if before == after || kind == "" {
				continue
			}
			event := <-o.watcher.ResultChan()
			if pod, ok := event.Object.(*corev1.Pod); ok && after == nil && event.Type == watch.Modified && pod.DeletionTimestamp != nil {
				event = <-o.watcher.ResultChan() // A delete first marks the Pod, in a revision of its own.
			}
			if pod, ok := event.Object.(*corev1.Pod); !ok || event.Type != kind || pod.Namespace+"/"+pod.Name != key || pod.ResourceVersion != h.versions[i] || !o.sees(pod) {
				h.t.Fatalf("the watch of %+v got %+v, want %s %s@%s", o, event, kind, key, h.versions[i])
			}
			events++
		}
	}
	return events
}

func TestListPlusWatchEqualsTheModel(t *testing.T) {
	t.Parallel()
	for seed, setting := range []string{"plugins.cacher.config={}", "plugins.cacher.config.windowBytes=20000"} {
		t.Run(setting, func(t *testing.T) {
			h := &podHistory{cachedServer: startCached(t, setting), random: rand.New(rand.NewPCG(uint64(seed), 0)), versions: []string{""}, states: []map[string]*corev1.Pod{{}}}
			for _, space := range modelNamespaces {
				_, err := h.client.CoreV1().ServiceAccounts(space).Create(h.ctx, &corev1.ServiceAccount{ObjectMeta: named("default")}, metav1.CreateOptions{})
				if !apierrors.IsAlreadyExists(err) {
					check(t, err)
				}
			}
			var observers []*podObserver
			for step := range 200 {
				if h.write(); step%3 == 0 {
					observers = append(observers, h.observe())
				}
				if victim := map[int]string{60: "cacher", 100: "storage-etcd", 140: "cacher"}[step]; victim != "" {
					kill(t, h.pluginPID(victim))
					// A read waits for storage, where a write that met the dying process would be in doubt.
					_, err := h.client.CoreV1().Namespaces().Get(h.ctx, namespace, metav1.GetOptions{})
					check(t, err)
				}
			}
			events := 0
			for _, o := range observers {
				events += h.verify(o)
			}
			if events < 1000 {
				t.Errorf("only %d events were compared", events)
			}
		})
	}
}
