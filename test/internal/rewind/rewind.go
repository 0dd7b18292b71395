// Package rewind takes a store back in time under running hosts, and checks that they recover by themselves.
package rewind

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	// timeout bounds the whole check. Only a failing one spends it.
	timeout = 3 * time.Minute
	poll    = 20 * time.Millisecond

	namespace = metav1.NamespaceDefault
	label     = "rewind"
	// user is a cluster-admin in the lost history alone.
	user = harness.Bob

	definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	lostKind    = "/apis/lost.example.com/v1/things"
	definition  = `{"metadata": {"name": "things.lost.example.com"}, "spec": {"group": "lost.example.com",
		"scope": "Cluster", "names": {"plural": "things", "kind": "Thing"}, "versions": [
		{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}]}}`
)

// Way is one way for a store to lose its latest history. It is called where the history is to be cut, and
// its result when the store is to go back there. Hosts may fail requests meanwhile, but must not be restarted.
type Way func() (goBack func())

type check struct {
	*testing.T
	ctx    context.Context
	hosts  []*harness.Bulkhead
	admins []kubernetes.Interface
}

// Check makes a history, loses its end, and fails the test unless every host then follows the store and
// has told its clients. It may run once on a cluster. said is whether the log and the metric must say so.
func Check(t *testing.T, hosts []*harness.Bulkhead, way Way, said bool) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	c := &check{T: t, ctx: ctx, hosts: hosts}
	for _, host := range hosts {
		c.admins = append(c.admins, host.Client(harness.Admin))
	}
	c.create(0, "kept")
	c.create(0, "revived")
	goBack := way()
	c.awaitReady()
	address, shown := c.writeLostHistory()
	watches := c.watchFrom(shown)
	if c.rewinds() > 0 {
		t.Error("a rewind was counted before there was one")
	}

	goBack()
	for i := range hosts {
		c.wantListed(i, "kept", "revived")
	}
	for i, open := range append(watches, c.watchFrom(shown)...) {
		c.wantExpired(i%len(hosts), open)
	}
	for i := range hosts {
		c.awaitRefilled(i)
	}
	if next := c.create(len(hosts)-1, "since"); next <= shown {
		t.Errorf("a write got revision %d, and %d was handed out before the rewind", next, shown)
	}
	for i := range hosts {
		c.wantListed(i, "kept", "revived", "since")
	}
	c.await("the lost Service's address is free", func() error { _, err := c.createService(address); return err })
	c.must(c.admins[0].CoreV1().Services(namespace).Delete(ctx, label, metav1.DeleteOptions{}))
	c.awaitReady()
	if said {
		c.await("the log and the metric tell of the rewind", c.told)
	}
}

func (c *check) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

func (c *check) await(what string, holds func() error) {
	c.Helper()
	var last error
	for {
		err := holds()
		if err == nil {
			return
		}
		if last == nil || c.ctx.Err() == nil {
			last = err
		}
		if !retry.Sleep(c.ctx, poll) {
			c.Fatalf("waiting until %s: %v", what, last)
		}
	}
}

func (c *check) get(host int, path string) ([]byte, error) {
	return c.admins[host].Discovery().RESTClient().Get().AbsPath(path).DoRaw(c.ctx)
}

func (c *check) awaitReady() {
	for i := range c.hosts {
		c.await(fmt.Sprintf("host %d is ready", i), func() error {
			_, err := c.get(i, "/readyz")
			_, unlisted := c.list(i, "")
			return errors.Join(err, unlisted)
		})
	}
}

func (c *check) create(host int, name string) (revision int64) {
	c.Helper()
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{label: ""}}}
	created, err := c.admins[host].CoreV1().ConfigMaps(namespace).Create(c.ctx, object, metav1.CreateOptions{})
	c.must(err)
	revision, err = strconv.ParseInt(created.ResourceVersion, 10, 64)
	c.must(err)
	return revision
}

func (c *check) createService(address string) (*corev1.Service, error) {
	return c.admins[0].CoreV1().Services(namespace).Create(c.ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: label},
		Spec:       corev1.ServiceSpec{ClusterIP: address, Ports: []corev1.ServicePort{{Port: 80}}},
	}, metav1.CreateOptions{})
}

// writeLostHistory returns once every host's caches hold it.
func (c *check) writeLostHistory() (address string, shown int64) {
	admin := c.admins[0]
	c.must(admin.CoreV1().ConfigMaps(namespace).Delete(c.ctx, "revived", metav1.DeleteOptions{}))
	_, err := admin.RbacV1().ClusterRoleBindings().Create(c.ctx, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: label},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: string(user)}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	c.must(err)
	c.must(admin.Discovery().RESTClient().Post().AbsPath(definitions).SetHeader("Content-Type", "application/json").
		Body([]byte(definition)).Do(c.ctx).Error())
	service, err := c.createService("")
	c.must(err)
	shown = c.create(len(c.hosts)-1, "lost")
	for i := range c.hosts {
		c.await("the lost history is served", func() error {
			_, err := c.get(i, lostKind)
			return errors.Join(err, c.listSecrets(i))
		})
		c.wantListed(i, "kept", "lost")
	}
	return service.Spec.ClusterIP, shown
}

func (c *check) listSecrets(host int) error {
	_, err := c.hosts[host].Client(user).CoreV1().Secrets("").List(c.ctx, metav1.ListOptions{})
	return err
}

func (c *check) list(host int, resourceVersion string) (names []string, err error) {
	options := metav1.ListOptions{LabelSelector: label, ResourceVersion: resourceVersion}
	list, err := c.admins[host].CoreV1().ConfigMaps(namespace).List(c.ctx, options)
	if err != nil {
		return nil, err
	}
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names, nil
}

// wantListed judges the very first answer to a current list.
func (c *check) wantListed(host int, want ...string) {
	c.Helper()
	c.await(fmt.Sprintf("host %d answers", host), func() error {
		got, err := c.list(host, "")
		if err == nil && !slices.Equal(got, want) {
			c.Fatalf("host %d lists %v, and the store holds %v", host, got, want)
		}
		return err
	})
}

func (c *check) watchFrom(revision int64) (watches []watch.Interface) {
	for _, admin := range c.admins {
		options := metav1.ListOptions{LabelSelector: label, ResourceVersion: fmt.Sprint(revision)}
		open, err := admin.CoreV1().ConfigMaps(namespace).Watch(c.ctx, options)
		c.must(err)
		c.Cleanup(open.Stop)
		watches = append(watches, open)
	}
	return watches
}

func (c *check) wantExpired(host int, open watch.Interface) {
	err := io.EOF
	if event, sent := <-open.ResultChan(); sent {
		err = apierrors.FromObject(event.Object)
	}
	if !apierrors.IsResourceExpired(err) {
		c.Fatalf("a watch on host %d from the lost history got this instead of 410: %v", host, err)
	}
}

func (c *check) awaitRefilled(host int) {
	c.await(fmt.Sprintf("the caches of host %d have refilled", host), func() error {
		if err := c.listSecrets(host); !apierrors.IsForbidden(err) {
			return fmt.Errorf("the lost cluster-admin is not refused: %w", err)
		}
		if _, err := c.get(host, lostKind); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the lost definition is served: %w", err)
		}
		stale, err := c.list(host, "0")
		if err == nil && !slices.Equal(stale, []string{"kept", "revived"}) {
			return fmt.Errorf("a stale list has %v", stale)
		}
		return err
	})
}

// rewinds is the sum of the hosts' metrics.
func (c *check) rewinds() (sum int) {
	for i := range c.hosts {
		metrics, err := c.get(i, "/metrics")
		c.must(err)
		for line := range strings.Lines(string(metrics)) {
			if strings.HasPrefix(line, "bulkhead_storage_rewinds_total") {
				count, err := strconv.Atoi(strings.TrimSpace(line[strings.LastIndex(line, " "):]))
				c.must(err)
				sum += count
			}
		}
	}
	return sum
}

func (c *check) told() error {
	logged := slices.ContainsFunc(c.hosts, func(host *harness.Bulkhead) bool {
		return strings.Contains(host.Log(), "the store has gone back in time")
	})
	if counted := c.rewinds(); counted == 0 || !logged {
		return fmt.Errorf("%d were counted, and logged is %t", counted, logged)
	}
	return nil
}
