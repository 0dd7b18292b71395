package e2e

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/conversion"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	conversionhook "sigs.k8s.io/controller-runtime/pkg/webhook/conversion"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// timerV1 is stored, and counts in text. The operator works on timerV2, which counts in numbers.
type (
	timerV1 struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Period            string      `json:"period"`
		Status            timerStatus `json:"status"`
	}
	timerV2 struct {
		metav1.TypeMeta   `json:",inline"`
		metav1.ObjectMeta `json:"metadata"`
		Seconds           int         `json:"seconds"`
		Status            timerStatus `json:"status"`
	}
	timerStatus struct {
		Seen int `json:"seen"`
	}
	timerV2List struct {
		metav1.TypeMeta `json:",inline"`
		metav1.ListMeta `json:"metadata"`
		Items           []timerV2 `json:"items"`
	}
)

func (v *timerV1) DeepCopyObject() runtime.Object {
	return &timerV1{v.TypeMeta, *v.DeepCopy(), v.Period, v.Status}
}

func (v *timerV2) DeepCopyObject() runtime.Object {
	return &timerV2{v.TypeMeta, *v.DeepCopy(), v.Seconds, v.Status}
}

func (l *timerV2List) DeepCopyObject() runtime.Object {
	copied := &timerV2List{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for _, item := range l.Items {
		copied.Items = append(copied.Items, *item.DeepCopyObject().(*timerV2))
	}
	return copied
}

func (*timerV2) Hub() {}

func (v *timerV1) ConvertTo(hub conversion.Hub) (err error) {
	to := hub.(*timerV2)
	to.ObjectMeta, to.Status = v.ObjectMeta, v.Status
	to.Seconds, err = strconv.Atoi(strings.TrimSuffix(v.Period, "s"))
	return err
}

func (v *timerV1) ConvertFrom(hub conversion.Hub) error {
	from := hub.(*timerV2)
	v.ObjectMeta, v.Status, v.Period = from.ObjectMeta, from.Status, fmt.Sprint(from.Seconds, "s")
	return nil
}

// timers is a server with the Timer kind and its conversion webhook.
type timers struct {
	harness.Endpoint
	scheme *runtime.Scheme
	calls  atomic.Int32
	// instead, if set, answers in the webhook's place.
	instead atomic.Pointer[http.HandlerFunc]
}

func startTimers(t *testing.T) *timers {
	log.SetLogger(logr.Discard())
	s := &timers{scheme: runtime.NewScheme()}
	v1, v2 := schema.GroupVersion{Group: "example.com", Version: "v1"}, schema.GroupVersion{Group: "example.com", Version: "v2"}
	s.scheme.AddKnownTypeWithName(v1.WithKind("Timer"), &timerV1{})
	s.scheme.AddKnownTypeWithName(v2.WithKind("Timer"), &timerV2{})
	s.scheme.AddKnownTypeWithName(v2.WithKind("TimerList"), &timerV2List{})
	metav1.AddToGroupVersion(s.scheme, v2)
	convert := conversionhook.NewWebhookHandler(s.scheme, conversionhook.NewRegistry())
	hook := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.calls.Add(1)
		if instead := s.instead.Load(); instead != nil {
			(*instead)(w, r)
		} else {
			convert.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(hook.Close)
	s.Endpoint = harness.StartBulkhead(t, harness.Options{}).Endpoint

	const version = `{name: %s, served: true, storage: %t, subresources: {status: {}},
    schema: {openAPIV3Schema: {type: object, properties: {%s, status: {type: object, properties: {seen: {type: integer}}}}}}}`
	mustCreate(t, crdsOf(s.Endpoint), fromYAML(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: timers.example.com},
  spec: {group: example.com, scope: Namespaced, names: {plural: timers, kind: Timer}, versions: [%s, %s],
    conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: %q, caBundle: %s}}}}}`,
		fmt.Sprintf(version, "v1", true, "period: {type: string}"), fmt.Sprintf(version, "v2", false, "seconds: {type: integer}"),
		hook.URL, base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: hook.Certificate().Raw}))))
	return s
}

func storedTimer(name string) *unstructured.Unstructured {
	return fromYAML("{apiVersion: example.com/v1, kind: Timer, metadata: {name: %s, labels: {name: %[1]s}}, period: 7s}", name)
}

func TestAnOperatorRunsThroughAConversionWebhook(t *testing.T) {
	t.Parallel()
	s := startTimers(t)
	operator, err := manager.New(s.Config(harness.Admin), manager.Options{
		Scheme: s.scheme, Metrics: metricsserver.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true)},
		LeaderElection: true, LeaderElectionID: "timers", LeaderElectionNamespace: namespace,
	})
	check(t, err)
	const finalizer = "example.com/timer"
	check(t, builder.ControllerManagedBy(operator).For(&timerV2{}).Complete(reconcile.AsReconciler(operator.GetClient(), timerReconciler{operator.GetClient(), finalizer})))
	ctx, stop := context.WithCancel(bounded(t))
	stopped := make(chan error)
	go func() { stopped <- operator.Start(ctx) }()
	defer func() { stop(); check(t, <-stopped) }()

	stored := customOf(s.Endpoint, "v1", "timers").Namespace(namespace)
	reconciled := func(seconds int64) {
		eventually(t, "the operator has seen the period", func() bool {
			timer, err := stored.Get(ctx, "one", metav1.GetOptions{})
			check(t, err)
			seen, _, _ := unstructured.NestedInt64(timer.Object, "status", "seen")
			return seen == seconds && len(timer.GetFinalizers()) == 1
		})
	}
	mustCreate(t, stored, storedTimer("one"))
	reconciled(7)
	_, err = stored.Patch(ctx, "one", types.MergePatchType, []byte(`{"period": "9s"}`), metav1.PatchOptions{})
	check(t, err)
	reconciled(9)

	// The definition goes only when the operator has let go of its object.
	check(t, crdsOf(s.Endpoint).Delete(ctx, "timers.example.com", metav1.DeleteOptions{}))
	awaitGone(t, crdsOf(s.Endpoint), "timers.example.com")
}

type timerReconciler struct {
	client.Client
	finalizer string
}

func (r timerReconciler) Reconcile(ctx context.Context, timer *timerV2) (reconcile.Result, error) {
	deleting := timer.DeletionTimestamp != nil
	if deleting && controllerutil.RemoveFinalizer(timer, r.finalizer) || !deleting && controllerutil.AddFinalizer(timer, r.finalizer) {
		return reconcile.Result{}, r.Update(ctx, timer)
	}
	timer.Status.Seen = timer.Seconds
	return reconcile.Result{}, r.Status().Update(ctx, timer)
}

func TestAConversionWebhookIsCalledOnlyWhenNeeded(t *testing.T) {
	t.Parallel()
	ctx, s := bounded(t), startTimers(t)
	v1, v2 := customOf(s.Endpoint, "v1", "timers"), customOf(s.Endpoint, "v2", "timers")
	const count = 30
	for i := range count {
		mustCreate(t, v1.Namespace(namespace), storedTimer(fmt.Sprint("timer-", i)))
	}
	list, err := v2.List(ctx, metav1.ListOptions{})
	check(t, err)
	if len(list.Items) != count || list.Items[count-1].Object["seconds"] != int64(7) || s.calls.Load() != 1 {
		t.Fatalf("%d calls gave %v, want one call", s.calls.Load(), list)
	}

	open := func(client interface {
		Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
	}, labels string) watch.Interface {
		events, err := client.Watch(ctx, metav1.ListOptions{ResourceVersion: list.GetResourceVersion(), LabelSelector: labels})
		check(t, err)
		t.Cleanup(events.Stop)
		return events
	}
	selected := open(v2, "name=wanted")
	mustCreate(t, v1.Namespace(namespace), storedTimer("unwanted"))
	mustCreate(t, v1.Namespace(namespace), storedTimer("wanted"))
	if added := nextCustomEvent(t, selected, watch.Added); added.GetName() != "wanted" || added.Object["seconds"] != int64(7) {
		t.Fatalf("the selective watch gave %v", added)
	}

	// The webhook hangs, on an object that one v2 watcher needs and another does not.
	hanging, release := context.WithCancel(ctx)
	defer release()
	s.instead.Store(new(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		<-hanging.Done()
		w.WriteHeader(http.StatusBadGateway)
	})))
	elsewhere := open(v2.Namespace(metav1.NamespacePublic), "name")
	before := s.calls.Load()
	mustCreate(t, v1.Namespace(namespace), storedTimer("stuck"))
	eventually(t, "the webhook is called", func() bool { return s.calls.Load() > before })
	_, err = v1.List(ctx, metav1.ListOptions{})
	check(t, err)
	nextCustomEvent(t, open(v1, "name=stuck"), watch.Added)

	_, err = crdsOf(s.Endpoint).Patch(ctx, "timers.example.com", types.JSONPatchType, []byte(`[
		{"op": "replace", "path": "/spec/versions/0/storage", "value": false}, {"op": "replace", "path": "/spec/versions/1/storage", "value": true}]`), metav1.PatchOptions{})
	check(t, err)
	mustCreate(t, v2.Namespace(metav1.NamespacePublic), fromYAML("{apiVersion: example.com/v2, kind: Timer, metadata: {name: free, labels: {name: free}}, seconds: 1}"))
	nextCustomEvent(t, elsewhere, watch.Added)
	select {
	case event := <-selected.ResultChan():
		t.Fatalf("the watch that waits for the webhook gave %v", event)
	default:
	}

	release()
	if event := <-selected.ResultChan(); event.Type != watch.Error {
		t.Errorf("the watch that needed the webhook gave %v", event)
	}
	if _, err := v2.Namespace(namespace).Get(ctx, "stuck", metav1.GetOptions{}); !apierrors.IsInternalError(err) || !strings.Contains(err.Error(), "conversion webhook") {
		t.Errorf("a get that needs the webhook gave %v", err)
	}
	check(t, crdsOf(s.Endpoint).Delete(ctx, "timers.example.com", metav1.DeleteOptions{}))
	awaitGone(t, crdsOf(s.Endpoint), "timers.example.com")
}
