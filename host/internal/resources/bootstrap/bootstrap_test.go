package bootstrap

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"testing"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
)

func init() {
	// The fake's watches panic when full, and the policy is some hundreds of objects.
	watch.DefaultChanSize = 1000
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newAPI returns a fake that gives each write a resourceVersion.
func newAPI() *fake.Clientset {
	client, revision := fake.NewSimpleClientset(), 0
	client.PrependReactor("*", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		if write, ok := action.(clienttesting.CreateAction); ok {
			revision++
			write.GetObject().(metav1.Object).SetResourceVersion(strconv.Itoa(revision))
		}
		return false, nil, nil
	})
	return client
}

func startHost(t *testing.T, client *fake.Clientset) *Bootstrap {
	t.Helper()
	factory := informers.NewFactory(client)
	b := New(client, factory, true, hclog.NewNullLogger())
	t.Cleanup(factory.Shutdown)
	must(t, informers.Sync(t.Context(), factory))
	return b
}

func runHooks(ctx context.Context, hosts ...*Bootstrap) error {
	var group errgroup.Group
	for _, b := range hosts {
		for _, hook := range b.Tasks().Hooks {
			group.Go(func() error { return hook.Run(ctx) })
		}
	}
	return group.Wait()
}

func (v view) names() []string {
	return slices.Sorted(slices.Values(v.informer.GetStore().ListKeys()))
}

func TestHookNames(t *testing.T) {
	for rbac, want := range map[bool][]string{
		true:  {"start-system-namespaces-controller", "rbac/bootstrap-roles", "scheduling/bootstrap-system-priority-classes"},
		false: {"start-system-namespaces-controller", "scheduling/bootstrap-system-priority-classes"},
	} {
		var got []string
		for _, hook := range New(nil, informers.NewFactory(nil), rbac, nil).Tasks().Hooks {
			got = append(got, hook.Name)
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}

func TestHostsStartTogetherAndTheirCachesHoldEverything(t *testing.T) {
	client := newAPI()
	hosts := []*Bootstrap{startHost(t, client), startHost(t, client), startHost(t, client)}
	must(t, runHooks(t.Context(), hosts...))
	for _, b := range hosts {
		if got, want := b.namespaces.names(), []string{"default", "kube-node-lease", "kube-public", "kube-system"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		if got, want := b.priorityClasses.names(), []string{"system-cluster-critical", "system-node-critical"}; !slices.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
		got := []int{len(b.rbac.clusterRoles.names()), len(b.rbac.clusterRoleBindings.names()), len(b.rbac.roles.names()), len(b.rbac.roleBindings.names())}
		want := []int{
			len(bootstrappolicy.ClusterRoles()) + len(bootstrappolicy.ControllerRoles()),
			len(bootstrappolicy.ClusterRoleBindings()) + len(bootstrappolicy.ControllerRoleBindings()), 7, 7,
		}
		if !slices.Equal(got, want) {
			t.Errorf("got %v RBAC objects, want %v", got, want)
		}
	}

	restarted := startHost(t, client)
	client.ClearActions()
	must(t, runHooks(t.Context(), restarted))
	for _, action := range client.Actions() {
		if action.GetVerb() != "watch" {
			t.Errorf("with nothing missing: %v", action)
		}
	}
}

func TestReconciliation(t *testing.T) {
	client, ctx := newAPI(), t.Context()
	own := rbacv1.PolicyRule{Verbs: []string{"get"}, NonResourceURLs: []string{"/own"}}
	for name, autoupdate := range map[string]string{"system:discovery": "true", "system:basic-user": "false"} {
		_, err := client.RbacV1().ClusterRoles().Create(ctx, &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{rbacv1.AutoUpdateAnnotationKey: autoupdate}},
			Rules:      []rbacv1.PolicyRule{own},
		}, metav1.CreateOptions{})
		must(t, err)
	}
	_, err := client.RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "cluster-admin"}, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "view"},
	}, metav1.CreateOptions{})
	must(t, err)
	conflicts := 1
	client.PrependReactor("update", "clusterroles", func(clienttesting.Action) (bool, runtime.Object, error) {
		conflicts--
		return conflicts == 0, nil, apierrors.NewConflict(rbacv1.Resource("clusterroles"), "", errors.New("stale"))
	})

	b := startHost(t, client)
	must(t, b.ensurePolicy(ctx))
	rules := func(name string) []rbacv1.PolicyRule {
		return b.rbac.clusterRoles.get(cache.ObjectName{Name: name}).(*rbacv1.ClusterRole).Rules
	}
	grants := func(name, path string) bool {
		return slices.ContainsFunc(rules(name), func(rule rbacv1.PolicyRule) bool { return slices.Contains(rule.NonResourceURLs, path) })
	}
	if !grants("system:discovery", "/own") || !grants("system:discovery", "/apis") {
		t.Errorf("an edited role has %v", rules("system:discovery"))
	}
	if got := rules("system:basic-user"); len(got) != 1 {
		t.Errorf("a protected role has %v", got)
	}
	if got := b.rbac.clusterRoleBindings.get(cache.ObjectName{Name: "cluster-admin"}).(*rbacv1.ClusterRoleBinding); got.RoleRef.Name != "cluster-admin" {
		t.Errorf("a binding to the wrong role is now %v", got)
	}
}

func TestRefusedWrites(t *testing.T) {
	client, ctx := newAPI(), t.Context()
	refused := map[string]bool{corev1.NamespaceNodeLease: true, "system:discovery": true}
	deadWebhook := errors.New("failed calling webhook")
	client.PrependReactor("create", "*", func(action clienttesting.Action) (bool, runtime.Object, error) {
		return refused[action.(clienttesting.CreateAction).GetObject().(metav1.Object).GetName()], nil, deadWebhook
	})
	b := startHost(t, client)
	loop := b.Tasks().Loops[0]
	if err := b.startNamespaces(ctx); err != nil {
		t.Errorf("a namespace that can be deleted holds up readiness: %v", err)
	}
	if err := loop.Run(ctx); !errors.Is(err, deadWebhook) {
		t.Errorf("the loop reports %v", err)
	}
	if err := b.ensurePolicy(ctx); !errors.Is(err, deadWebhook) {
		t.Errorf("the RBAC hook reports %v", err)
	}

	clear(refused)
	must(t, loop.Run(ctx))
	must(t, b.ensurePolicy(ctx))
	if !slices.Contains(b.namespaces.names(), corev1.NamespaceNodeLease) || !slices.Contains(b.rbac.clusterRoles.names(), "system:discovery") {
		t.Error("the second try did not make up for the first")
	}
}

func TestRBACHookWaitsForTheCache(t *testing.T) {
	client := newAPI()
	b := startHost(t, client)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	wanted := []rbacv1.ClusterRoleBinding{{ObjectMeta: metav1.ObjectMeta{Name: "unseen"}}}
	err := reconcileAll(ctx, b, b.rbac.clusterRoleBindings, "binding", wanted, func(*rbacv1.ClusterRoleBinding, *cachedOnce[rbacv1.ClusterRoleBinding]) (outcome, error) {
		// The cache has an older revision than the one written.
		stale := &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: "unseen", ResourceVersion: "9"}}
		cancel()
		return outcome{revision: 10}, b.rbac.clusterRoleBindings.informer.GetStore().Add(stale)
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it to be still waiting", err)
	}
}
