package traffic

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	user = harness.Alice
	poll = 10 * time.Millisecond
)

// grant returns once every host lets the user in.
func grant(ctx context.Context, hosts []harness.Endpoint) error {
	_, err := hosts[0].Client(harness.Admin).RbacV1().ClusterRoleBindings().Create(ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "traffic"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: string(user)}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	for _, host := range hosts {
		services := host.Client(user).CoreV1().Services(corev1.NamespaceDefault)
		for {
			if _, err = services.List(ctx, metav1.ListOptions{}); err == nil {
				break
			} else if !retry.Sleep(ctx, poll) {
				return err
			}
		}
	}
	return nil
}

// Finish stops the writers, and reads everything from every host, where a lost write would show.
// Then it waits for the watchers to reach a last write, since no checker can tell a silent watch from a slow one.
func (t *Traffic) Finish(ctx context.Context) error {
	t.stopWorking()
	t.workers.Wait()
	var client *Client
	for host := range t.hosts {
		client = t.Client(host)
		client.List(history.Accounts)
		client.List(history.Services)
	}
	random := t.fork()
	for resource, mix := range map[string]Mix{history.Accounts: Writes, history.Services: ServiceWrites} {
		last := mix(client, random)
		for ; !last.Acknowledged(); last = mix(client, random) {
			if !retry.Sleep(ctx, poll) {
				return fmt.Errorf("no last write of %s succeeded: %s", resource, last.Error)
			}
		}
		for _, follower := range t.followers {
			for follower.scope == resource && follower.position.Load() < last.Revision {
				if !retry.Sleep(ctx, poll) {
					return fmt.Errorf("a watch of %s stays at revision %d, short of %d", resource, follower.position.Load(), last.Revision)
				}
			}
		}
	}
	return nil
}
