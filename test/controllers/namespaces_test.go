package controllers

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/standin"
)

const claimSpec = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}"

func (c cluster) own() object     { return c.object("v1", "Namespace", c.namespace) }
func (c cluster) account() object { return c.object("v1", "ServiceAccount", "default") }
func (c cluster) bundle() object  { return c.object("v1", "ConfigMap", "kube-root-ca.crt") }

func (c cluster) awaitBundle(want []byte) {
	c.t.Helper()
	c.bundle().await("has the CA", func(u *unstructured.Unstructured) bool {
		if u == nil {
			return false
		}
		got, _, _ := unstructured.NestedString(u.Object, "data", "ca.crt")
		return got == string(want)
	})
}

func (c cluster) pod(name, metadata, spec string) object {
	c.t.Helper()
	c.account().awaitText("uid")
	return c.create("v1", "Pod", name, metadata, "spec: {containers: [{name: main, image: none}], "+spec+"}")
}

func TestNamespaces(t *testing.T) {
	t.Parallel()
	runAll(t, map[string]func(cluster){
		"is furnished, and again": func(c cluster) {
			for range 2 {
				c.account().awaitText("uid")
				c.awaitBundle(c.CA)
				c.account().delete(background)
				c.bundle().delete(background)
			}
		},
		"goes with all its content": func(c cluster) {
			apiVersion, _ := c.define("Widget")
			neighbour := within(c.t, c.Bulkhead)
			kept := []object{neighbour.configMap("plain"), neighbour.create(apiVersion, "Widget", "widget", "", "")}
			content := []object{
				c.account(), c.bundle(), c.configMap("plain"), c.pod("pod", "", ""), c.create(apiVersion, "Widget", "widget", "", ""),
				c.create("v1", "Service", "service", "", "spec: {ports: [{port: 80}]}"),
				c.create("v1", "PersistentVolumeClaim", "claim", "", "spec: {"+claimSpec+"}"),
				c.create("v1", "Event", "event", "", "involvedObject: {namespace: "+c.namespace+"}"),
			}
			c.own().delete(background)
			c.awaitGone(c.own())
			for _, o := range content {
				if o.get() != nil {
					c.t.Errorf("%s %s outlived its namespace", o.kind, o.name)
				}
			}
			c.wantPresent(kept...)
		},
		"loses its Pods first, and says what holds it": func(c cluster) {
			pod, secret := c.pod("pod", hold, ""), c.create("v1", "Secret", "secret", "", "")
			c.own().delete(background)
			c.own().awaitText("finalizers remaining: example.com/hold in 1 resource instances")
			c.own().awaitText("pods. has 1 resource instances")
			c.wantPresent(secret)
			pod.release()
			c.awaitGone(c.own(), secret)
		},
		"waits for objects that are not served": func(c cluster) {
			apiVersion, definition := c.define("Widget")
			widget := c.create(apiVersion, "Widget", "widget", "", "")
			definition.patch("spec: {versions: [" + version("v1", false, true) + "]}")
			c.own().delete(background)
			c.own().awaitText("reason: DiscoveryFailed")
			definition.patch("spec: {versions: [" + version("v1", true, true) + "]}")
			c.awaitGone(c.own(), widget)
		},
		"keeps the finalizers of others": func(c cluster) {
			c.namespace += "-held"
			c.create("v1", "Namespace", c.namespace, "", "spec: {finalizers: [example.com/hold]}").delete(background)
			c.own().awaitText("spec: finalizers: - example.com/hold status:")
		},
		"is kept empty while another finalizer holds it": func(c cluster) {
			// Content in a namespace that has lost the kubernetes finalizer is what a late create leaves.
			late := c.configMap("late")
			c.own().patch("metadata: {" + hold + "}")
			namespaces := c.client.CoreV1().Namespaces()
			namespace, err := namespaces.Get(c.t.Context(), c.namespace, metav1.GetOptions{})
			c.check(err)
			namespace.Spec.Finalizers = nil
			_, err = namespaces.Finalize(c.t.Context(), namespace, metav1.UpdateOptions{})
			c.check(err)
			c.own().delete(background)
			c.awaitGone(late)
			c.wantPresent(c.own())
		},
		"loses built-in objects whose name a CRD has": func(c cluster) {
			c.create("apiextensions.k8s.io/v1", "CustomResourceDefinition", "ingresses.networking.k8s.io", "annotations: {api-approved.kubernetes.io: unapproved}",
				"spec: {group: networking.k8s.io, scope: Namespaced, names: {kind: Ingress, plural: ingresses}, versions: ["+version("v2", true, true)+"]}").awaitText("type: Established")
			ingress := c.create("networking.k8s.io/v1", "Ingress", "ingress", "", "spec: {defaultBackend: {service: {name: web, port: {number: 80}}}}")
			c.own().delete(background)
			c.awaitGone(c.own(), ingress)
		},
		"can be made again at once": func(c cluster) {
			for range 5 {
				c.own().delete(background)
				c.awaitGone(c.own())
				c.create("v1", "Namespace", c.namespace, "", "")
				c.account().awaitText("uid")
				fresh := c.configMap("fresh")
				c.settle()
				c.wantPresent(fresh)
			}
		},
	})
}

func TestRolesAndVolumes(t *testing.T) {
	t.Parallel()
	runAll(t, map[string]func(cluster){
		"admin follows the roles that aggregate to view": func(c cluster) {
			c.create("rbac.authorization.k8s.io/v1", "RoleBinding", "alice", "",
				"roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: admin}, subjects: [{kind: User, name: alice}]")
			allowed := func() bool {
				review, err := c.Client(harness.Alice).AuthorizationV1().SelfSubjectAccessReviews().Create(c.t.Context(), &authorizationv1.SelfSubjectAccessReview{
					Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &authorizationv1.ResourceAttributes{Namespace: c.namespace, Verb: "get", Resource: "widgets"}},
				}, metav1.CreateOptions{})
				c.check(err)
				return review.Status.Allowed
			}
			part := c.create("rbac.authorization.k8s.io/v1", "ClusterRole", "widgets", `labels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}`,
				`rules: [{apiGroups: [""], resources: [widgets], verbs: [get]}]`)
			c.eventually("Alice may get widgets", allowed)
			part.delete(background)
			c.eventually("Alice may not get widgets", func() bool { return !allowed() })
		},
		"an aggregate loses its last rule": func(c cluster) {
			whole := c.create("rbac.authorization.k8s.io/v1", "ClusterRole", "whole", "",
				"aggregationRule: {clusterRoleSelectors: [{matchLabels: {part: none}}]}, rules: [{nonResourceURLs: [/old], verbs: [get]}]")
			whole.await("has no rules", func(u *unstructured.Unstructured) bool { return u.Object["rules"] == nil })
			whole.awaitText("clusterRoleSelectors")
		},
		"a claim is held by a Pod, and a class by the claim": func(c cluster) {
			class := c.create("storage.k8s.io/v1", "VolumeAttributesClass", "fast", "", "driverName: example.com, parameters: {iops: many}")
			claim := c.create("v1", "PersistentVolumeClaim", "used", "", "spec: {volumeAttributesClassName: fast, "+claimSpec+"}")
			idle := c.create("v1", "PersistentVolumeClaim", "idle", "", "spec: {"+claimSpec+"}")
			pod := c.pod("pod", "", "nodeName: node, terminationGracePeriodSeconds: 0, volumes: [{name: data, persistentVolumeClaim: {claimName: used}}]")
			for _, o := range []object{class, claim, idle} {
				o.awaitText("-protection")
				o.delete(background)
			}
			c.awaitGone(idle)
			c.settle()
			c.wantPresent(class, claim)
			pod.delete(background)
			c.awaitGone(claim, class)
		},
		"a volume is held while it is bound": func(c cluster) {
			volume := c.create("v1", "PersistentVolume", "disk", "", "spec: {accessModes: [ReadWriteOnce], capacity: {storage: 1Gi}, hostPath: {path: /none}}")
			volume.patch("status: {phase: Bound}", "status")
			volume.delete(background)
			c.settle()
			c.wantPresent(volume)
			volume.patch("status: {phase: Released}", "status")
			c.awaitGone(volume)
		},
	})
}

func TestANewCertificateReplacesOnlyThePluginsOwnBundles(t *testing.T) {
	t.Parallel()
	old, next := standin.NewIdentity(t, "old"), standin.NewIdentity(t, "next")
	ours := start(t, "tls.certFile="+old.CertFile, "tls.keyFile="+old.KeyFile)
	edited := within(t, ours.Bulkhead)
	own := bytes.TrimSuffix(ours.CA, old.PEM)
	ours.awaitBundle(slices.Concat(own, old.PEM))
	edited.awaitBundle(slices.Concat(own, old.PEM))
	edited.bundle().patch("data: {ca.crt: another}")

	// The clients keep the connection that they have.
	ours.check(os.Rename(next.CertFile, old.CertFile))
	ours.check(os.Rename(next.KeyFile, old.KeyFile))
	ours.check(ours.Signal(syscall.SIGHUP))
	ours.awaitBundle(slices.Concat(own, next.PEM))
	ours.settle()
	edited.awaitBundle([]byte("another"))
}

func TestEachControllerCanBeSwitchedOff_Slow(t *testing.T) {
	t.Parallel()
	// Each gives its controller work, and returns whether that has been done.
	jobs := map[string]func(c cluster) func() bool{
		"garbageCollection": func(c cluster) func() bool {
			garbage := c.garbage()
			return func() bool { return garbage.get() == nil }
		},
		"namespaceDeletion": func(c cluster) func() bool {
			c.own().delete(background)
			return func() bool { return c.own().get() == nil }
		},
		"defaultServiceAccount": func(c cluster) func() bool { return func() bool { return c.account().get() != nil } },
		"rootCA":                func(c cluster) func() bool { return func() bool { return c.bundle().get() != nil } },
		"clusterRoleAggregation": func(c cluster) func() bool {
			return func() bool {
				return c.object("rbac.authorization.k8s.io/v1", "ClusterRole", "view").get().Object["rules"] != nil
			}
		},
		"volumeProtection": func(c cluster) func() bool {
			claim := c.create("v1", "PersistentVolumeClaim", "claim", "", "spec: {"+claimSpec+"}")
			claim.delete(background)
			return func() bool { return claim.get() == nil }
		},
	}
	for off, job := range jobs {
		t.Run(off, func(t *testing.T) {
			c := start(t, fmt.Sprintf("plugins.controllers.config.%s=false", off))
			done := job(c)
			for name, other := range jobs {
				if name != off {
					c.eventually(name+" has worked", other(within(t, c.Bulkhead)))
				}
			}
			if done() {
				t.Error("it has worked")
			}
		})
	}
}
