package controllers

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestGarbageCollection(t *testing.T) {
	t.Parallel()
	runAll(t, map[string]func(cluster){
		"background cascades": func(c cluster) {
			owner := c.create("rbac.authorization.k8s.io/v1", "ClusterRole", c.namespace, "", "")
			child := c.create("v1", "Secret", "child", ownedBy(owner), "")
			grandchild := c.configMap("grandchild", ownedBy(child))
			c.settle()
			c.wantPresent(child, grandchild)
			owner.delete(background)
			c.awaitGone(child, grandchild)
		},
		"foreground waits for a grandchild": func(c cluster) {
			owner := c.configMap("owner")
			child := c.configMap("child", ownedBy(owner))
			grandchild := c.configMap("grandchild", ownedBy(child), hold)
			owner.delete(foreground)
			grandchild.awaitText("deletionTimestamp")
			c.settle()
			c.wantPresent(owner, child)
			grandchild.release()
			c.awaitGone(owner, child, grandchild)
		},
		"foreground does not wait for a dependent that does not block": func(c cluster) {
			owner := c.configMap("owner")
			child := c.configMap("child", strings.Replace(ownedBy(owner), "true", "false", 1), hold)
			owner.delete(foreground)
			c.awaitGone(owner)
			child.awaitText("deletionTimestamp")
		},
		"foreground ends a cycle": func(c cluster) {
			first := c.configMap("first")
			second := c.configMap("second", ownedBy(first))
			third := c.configMap("third", ownedBy(second))
			first.patch("metadata: {" + ownedBy(third) + "}")
			first.delete(foreground)
			c.awaitGone(first, second, third)
		},
		"orphaning keeps a dependent made a moment before": func(c cluster) {
			var kept []object
			for i := range 20 {
				owner := c.configMap(fmt.Sprint("owner", i))
				kept = append(kept, c.create("v1", "Secret", fmt.Sprint("child", i), ownedBy(owner), ""))
				owner.delete(orphan)
				c.awaitGone(owner)
				if child := kept[i].get(); child == nil || len(child.GetOwnerReferences()) > 0 {
					c.t.Fatalf("the orphan is %v", child)
				}
			}
			c.settle()
			c.wantPresent(kept...)
		},
		"another owner keeps a dependent": func(c cluster) {
			first, second, last := c.configMap("first"), c.configMap("second"), c.configMap("last")
			child := c.configMap("child", ownedBy(first, second, last))
			first.delete(background)
			second.delete(foreground)
			c.awaitGone(second)
			child.await("has only the last owner", func(u *unstructured.Unstructured) bool {
				return u != nil && len(u.GetOwnerReferences()) == 1 && u.GetOwnerReferences()[0].UID == last.uid
			})
			last.delete(background)
			c.awaitGone(child)
		},
		"a namesake or an object of another namespace is no owner": func(c cluster) {
			namesake, elsewhere := c.configMap("namesake"), within(c.t, c.Bulkhead).configMap("elsewhere")
			namesake.uid = "former"
			c.awaitGone(c.configMap("one", ownedBy(namesake)), c.configMap("two", ownedBy(elsewhere)))
			c.wantPresent(namesake, elsewhere)
		},
		"an owner that can't be looked up is not taken for gone": func(c cluster) {
			secret := object{apiVersion: "v1", kind: "Secret", name: "never", uid: "never"}
			clusterWide := c.create("rbac.authorization.k8s.io/v1", "ClusterRole", c.namespace, ownedBy(secret), "")
			secret.name = "../configmaps/never"
			oddName := c.configMap("odd-name", ownedBy(secret))
			early := c.configMap("early", ownedBy(object{apiVersion: c.namespace + ".example.com/v1", kind: "Widget", name: "never", uid: "never"}))
			c.settle()
			c.wantPresent(clusterWide, oddName, early)
			c.define("Widget")
			c.awaitGone(early)
		},
		"custom resources own and are owned at once": func(c cluster) {
			apiVersion, _ := c.define("Widget")
			top := c.configMap("top")
			widget := c.create(apiVersion, "Widget", "widget", ownedBy(top), "")
			bottom := c.configMap("bottom", ownedBy(widget))
			top.delete(foreground)
			c.awaitGone(top, widget, bottom)
		},
		"a definition takes its objects' dependents with it": func(c cluster) {
			apiVersion, definition := c.define("Widget")
			child := c.configMap("child", ownedBy(c.create(apiVersion, "Widget", "widget", "", "")))
			c.settle()
			// The collector looks only after the kind has gone.
			pids, err := c.PluginPIDs()
			c.check(err)
			c.check(syscall.Kill(pids["controllers"], syscall.SIGSTOP))
			definition.delete(background)
			c.awaitGone(definition)
			c.check(syscall.Kill(pids["controllers"], syscall.SIGCONT))
			c.awaitGone(child)
		},
		"an owner outlives the version that names it": func(c cluster) {
			apiVersion, definition := c.define("Widget")
			widget := c.create(apiVersion, "Widget", "widget", "", "")
			never := widget
			never.name, never.uid = "never", "never"
			c.awaitGone(c.configMap("teaches-v1", ownedBy(never)))
			definition.patch("spec: {versions: [" + version("v1", false, true) + ", " + version("v2", true, false) + "]}")
			child := c.configMap("child", ownedBy(widget, never))
			child.await("has one owner", func(u *unstructured.Unstructured) bool { return u != nil && len(u.GetOwnerReferences()) == 1 })
		},
	})
}
