package informers

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// queryRecorder keeps the query of the last request, and sends none.
type queryRecorder struct{ query url.Values }

var errRecorded = errors.New("recorded")

func (q *queryRecorder) RoundTrip(r *http.Request) (*http.Response, error) {
	q.query = r.URL.Query()
	return nil, errRecorded
}

func TestEachWatchStatesItsPolicy(t *testing.T) {
	var sent queryRecorder
	client, err := dynamic.NewForConfig(&rest.Config{
		Host: "http://localhost", Transport: policyTransport{&sent}, QPS: -1,
	})
	must(t, err)
	plain, omit := t.Context(), WithUnreadablePolicy(t.Context(), kube.OmitUnreadable)
	for _, c := range []struct {
		ctx                      context.Context
		group, version, resource string
		want                     kube.UnreadablePolicy
	}{
		{plain, "", "v1", "pods", kube.OmitUnreadable},
		{plain, "rbac.authorization.k8s.io", "v1", "rolebindings", kube.OmitUnreadable},
		{plain, "", "v1", "resourcequotas", kube.StandInForUnreadable},
		{plain, admissionGroup, "v1", "validatingwebhookconfigurations", kube.StandInForUnreadable},
		{plain, "", "v1", "configmaps", kube.FailOnUnreadable},
		{plain, "example.com", "v1", "pods", kube.FailOnUnreadable},
		{plain, "", "v1", "secrets", kube.FailOnUnreadable},
		{omit, "", "v1", "secrets", kube.OmitUnreadable},
	} {
		resource := schema.GroupVersionResource{Group: c.group, Version: c.version, Resource: c.resource}
		for _, namespace := range []string{"", "default"} {
			options := metav1.ListOptions{ResourceVersion: "7"}
			_, err := client.Resource(resource).Namespace(namespace).Watch(c.ctx, options)
			got := kube.UnreadablePolicyOf(sent.query)
			if !errors.Is(err, errRecorded) || got != c.want || sent.query.Get("resourceVersion") != "7" {
				t.Errorf("%s in %q: sent %v and got %v, want the policy %q",
					resource, namespace, sent.query, err, c.want)
			}
		}
	}
}
