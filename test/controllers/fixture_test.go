// Package controllers tests the controllers plugin inside a real Bulkhead.
package controllers

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"sigs.k8s.io/yaml"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	// timeout bounds every wait. Only a failing test spends it.
	timeout = time.Minute
	// hold is a finalizer that only the test removes.
	hold = "finalizers: [example.com/hold]"
)

// cluster is a server as one test sees it, with a namespace of the test's own.
type cluster struct {
	*harness.Bulkhead
	t         *testing.T
	client    kubernetes.Interface
	dynamic   dynamic.Interface
	namespace string
}

func start(t *testing.T, settings ...string) cluster {
	t.Helper()
	return within(t, harness.StartBulkhead(t, harness.Options{Controllers: true, Set: settings}))
}

func within(t *testing.T, server *harness.Bulkhead) cluster {
	t.Helper()
	c := cluster{server, t, server.Client(harness.Admin), server.Dynamic(harness.Admin), "test-" + rand.String(8)}
	c.create("v1", "Namespace", c.namespace, "", "")
	return c
}

// runAll runs the scenarios on one server.
func runAll(t *testing.T, scenarios map[string]func(cluster)) {
	server := start(t).Bulkhead
	for name, scenario := range scenarios {
		t.Run(name, func(t *testing.T) { scenario(within(t, server)) })
	}
}

func (c cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c cluster) eventually(what string, holds func() bool) {
	c.t.Helper()
	err := wait.PollUntilContextTimeout(c.t.Context(), 5*time.Millisecond, timeout, true, func(context.Context) (bool, error) { return holds(), nil })
	if err != nil {
		c.t.Fatalf("waiting until %s: %v", what, err)
	}
}

// object is a handle on an object that may or may not exist.
type object struct {
	c                      cluster
	apiVersion, kind, name string
	uid                    types.UID
}

func (c cluster) object(apiVersion, kind, name string) object {
	return object{c: c, apiVersion: apiVersion, kind: kind, name: name}
}

func (o object) resource() dynamic.ResourceInterface {
	plural := strings.ToLower(o.kind) + "s"
	if strings.HasSuffix(o.kind, "s") {
		plural = strings.ToLower(o.kind) + "es"
	}
	all := o.c.dynamic.Resource(schema.FromAPIVersionAndKind(o.apiVersion, o.kind).GroupVersion().WithResource(plural))
	switch o.kind {
	case "Namespace", "ClusterRole", "PersistentVolume", "VolumeAttributesClass", "CustomResourceDefinition", "APIService":
		return all
	}
	return all.Namespace(o.c.namespace)
}

// create takes further metadata and the rest of the object as the insides of YAML flow maps.
func (c cluster) create(apiVersion, kind, name, metadata, fields string) object {
	c.t.Helper()
	o, content := c.object(apiVersion, kind, name), &unstructured.Unstructured{}
	c.check(yaml.Unmarshal(fmt.Appendf(nil, "{apiVersion: %s, kind: %s, metadata: {name: %q, %s}, %s}", apiVersion, kind, name, metadata, fields), content))
	created, err := o.resource().Create(c.t.Context(), content, metav1.CreateOptions{})
	c.check(err)
	o.uid = created.GetUID()
	return o
}

func (c cluster) configMap(name string, metadata ...string) object {
	c.t.Helper()
	return c.create("v1", "ConfigMap", name, strings.Join(metadata, ", "), "")
}

// define serves a kind in a group of the test's own, and returns the group version.
func (c cluster) define(kind string) (apiVersion string, definition object) {
	c.t.Helper()
	group, plural := c.namespace+".example.com", strings.ToLower(kind)+"s"
	definition = c.create("apiextensions.k8s.io/v1", "CustomResourceDefinition", plural+"."+group, "",
		fmt.Sprintf("spec: {group: %s, scope: Namespaced, names: {kind: %s, plural: %s}, versions: [%s]}", group, kind, plural, version("v1", true, true)))
	return group + "/v1", definition
}

func version(name string, served, stored bool) string {
	return fmt.Sprintf("{name: %s, served: %t, storage: %t, schema: {openAPIV3Schema: {type: object}}}", name, served, stored)
}

// ownedBy returns metadata with references that block their owners' deletion.
func ownedBy(owners ...object) string {
	var references []string
	for _, o := range owners {
		references = append(references, fmt.Sprintf("{apiVersion: %s, kind: %s, name: %q, uid: %q, blockOwnerDeletion: true}", o.apiVersion, o.kind, o.name, o.uid))
	}
	return "ownerReferences: [" + strings.Join(references, ", ") + "]"
}

// get returns nil if the object does not exist.
func (o object) get() *unstructured.Unstructured {
	o.c.t.Helper()
	found, err := o.resource().Get(o.c.t.Context(), o.name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	o.c.check(err)
	return found
}

func (o object) patch(content string, subresource ...string) {
	o.c.t.Helper()
	patch, err := yaml.YAMLToJSON([]byte("{" + content + "}"))
	o.c.check(err)
	_, err = o.resource().Patch(o.c.t.Context(), o.name, types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
	o.c.check(err)
}

func (o object) release() { o.patch("metadata: {finalizers: null}") }

func (o object) delete(policy metav1.DeletionPropagation) {
	o.c.t.Helper()
	o.c.check(o.resource().Delete(o.c.t.Context(), o.name, metav1.DeleteOptions{PropagationPolicy: &policy}))
}

func (o object) await(what string, holds func(*unstructured.Unstructured) bool) {
	o.c.t.Helper()
	o.c.eventually(o.kind+" "+o.name+" "+what, func() bool { return holds(o.get()) })
}

// awaitText waits until the object, as YAML on one line, has the text.
func (o object) awaitText(text string) {
	o.c.t.Helper()
	o.await("has "+text, func(u *unstructured.Unstructured) bool {
		printed, err := yaml.Marshal(u)
		o.c.check(err)
		return u != nil && strings.Contains(strings.Join(strings.Fields(string(printed)), " "), text)
	})
}

func (c cluster) awaitGone(objects ...object) {
	c.t.Helper()
	for _, o := range objects {
		o.await("is gone", func(u *unstructured.Unstructured) bool { return u == nil })
	}
}

func (c cluster) wantPresent(objects ...object) {
	c.t.Helper()
	for _, o := range objects {
		if o.get() == nil {
			c.t.Fatalf("%s %s is gone", o.kind, o.name)
		}
	}
}

// garbage returns a new object whose owner never existed.
func (c cluster) garbage() object {
	c.t.Helper()
	return c.configMap("garbage-"+rand.String(8), ownedBy(object{apiVersion: "v1", kind: "Secret", name: "never", uid: "never"}))
}

// settle lets the collector finish some work that came after all before the call.
func (c cluster) settle() {
	c.t.Helper()
	for range 3 {
		c.awaitGone(c.garbage())
	}
}

// awaitState waits for what `bulkhead status` says of the plugin.
func (c cluster) awaitState(text string) {
	c.t.Helper()
	c.eventually("the status has "+text, func() bool {
		status, err := c.client.Discovery().RESTClient().Get().AbsPath("/bulkhead/v1/status").DoRaw(c.t.Context())
		return err == nil && strings.Contains(string(status), text)
	})
}

const (
	background = metav1.DeletePropagationBackground
	foreground = metav1.DeletePropagationForeground
	orphan     = metav1.DeletePropagationOrphan
)
