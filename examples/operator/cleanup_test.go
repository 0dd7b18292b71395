package main

import (
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// needCleanUp skips a test that kube-apiserver alone can't pass.
func needCleanUp(t *testing.T) {
	if os.Getenv("BULKHEAD_PLUGINS__CONTROLLERS__ENABLED") != "true" {
		t.Skip("nothing collects garbage: use Bulkhead, with BULKHEAD_PLUGINS__CONTROLLERS__ENABLED=true")
	}
}

func awaitGone(t *testing.T, object client.Object) {
	t.Helper()
	eventually(t, object.GetName()+" is gone", func() bool {
		return apierrors.IsNotFound(cluster.Get(t.Context(), client.ObjectKeyFromObject(object), object))
	})
}

func TestCleanUpDeletesThePagesOfADeletedWebsite(t *testing.T) {
	needCleanUp(t)
	for _, policy := range []client.PropagationPolicy{"Background", "Foreground"} {
		site := publish(t, "home", "about")
		check(t, cluster.Delete(t.Context(), site, policy))
		awaitGone(t, site)
		eventually(t, "the pages are gone", func() bool { return len(pagesOf(t, site)) == 0 })
	}
}

func TestCleanUpKeepsOrphanedPages(t *testing.T) {
	needCleanUp(t)
	site := publish(t, "home")
	check(t, cluster.Delete(t.Context(), site, client.PropagationPolicy(metav1.DeletePropagationOrphan)))
	awaitGone(t, site)
	if pages := pagesOf(t, site); len(pages) != 1 || len(pages[0].OwnerReferences) != 0 {
		t.Errorf("got %v, want one page with no owner", pages)
	}
}

func TestCleanUpDeletesANamespace(t *testing.T) {
	needCleanUp(t)
	site := publish(t, "home")
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: site.Namespace}}
	check(t, cluster.Delete(t.Context(), namespace))
	awaitGone(t, namespace)
	awaitGone(t, site)
	eventually(t, "the pages are gone", func() bool { return len(pagesOf(t, site)) == 0 })
}
