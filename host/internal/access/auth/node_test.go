package auth

import (
	"context"
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/kubernetes/fake"
	clienttesting "k8s.io/client-go/testing"

	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
)

func TestTheNodeModeReadsNothingUntilANodeAsksAndThenAnswersRightly(t *testing.T) {
	client := fake.NewSimpleClientset(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "web", Namespace: "default"},
		Spec:       corev1.PodSpec{NodeName: "one", ImagePullSecrets: []corev1.LocalObjectReference{{Name: "own"}}},
	})
	readable := make(chan struct{})
	client.PrependReactor("list", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
		<-readable
		return false, nil, nil
	})
	factory := informers.NewFactory(client)
	nodes := newNode(t.Context(), factory)
	ask := func(within time.Duration, who string, asked authorizer.AttributesRecord) (bool, error) {
		ctx, cancel := context.WithTimeout(t.Context(), within)
		defer cancel()
		asked.User = &user.DefaultInfo{Name: who, Groups: []string{user.NodesGroup}}
		decision, _, err := nodes.Authorize(ctx, asked)
		return decision == authorizer.DecisionAllow, err
	}
	expect := func(want bool, within time.Duration, who string, asked authorizer.AttributesRecord) {
		t.Helper()
		if got, err := ask(within, who, asked); got != want || err != nil {
			t.Errorf("%s may %s %s%s: %t, %v", who, asked.Verb, asked.Name, asked.Path, got, err)
		}
	}
	secret := func(name string) authorizer.AttributesRecord {
		return authorizer.AttributesRecord{Verb: "get", Resource: "secrets", Namespace: "default", Name: name, ResourceRequest: true}
	}

	expect(false, 0, "ann", secret("own"))
	expect(false, 0, "system:node:one", authorizer.AttributesRecord{Verb: "get", Path: "/healthz"})
	must(t, informers.Sync(t.Context(), factory))
	if actions := client.Actions(); len(actions) > 0 {
		t.Errorf("before any node has asked for a resource: %v", actions)
	}

	expect(true, 0, "system:node:one", authorizer.AttributesRecord{
		Verb: "update", APIGroup: "coordination.k8s.io", Resource: "leases", Namespace: corev1.NamespaceNodeLease, Name: "one", ResourceRequest: true,
	})
	if allowed, err := ask(time.Millisecond, "system:node:one", secret("own")); allowed || !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("with the Pods unread: %t, %v", allowed, err)
	}
	close(readable)
	expect(true, time.Minute, "system:node:one", secret("own"))
	expect(false, time.Minute, "system:node:one", secret("other"))
	expect(false, time.Minute, "system:node:two", secret("own"))
}
