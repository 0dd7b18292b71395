package e2e

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	contenders = 32
	contested  = "contested"
	counterKey = "counter"
)

func TestNoUpdateIsLost_Slow(t *testing.T) {
	const rounds = 4
	ctx := bounded(t)
	server := harness.StartBulkhead(t, harness.Options{})
	c := newContest(ctx, t, server)

	c.run(ctx, rounds, func(err error) { t.Error(err) })
	if c.increments.Load() != contenders*rounds || c.conflicts.Load() == 0 {
		t.Fatalf("%d increments with %d conflicts; want %d, and some conflicts", c.increments.Load(), c.conflicts.Load(), contenders*rounds)
	}
	c.verify(ctx, t, 0)

	killHost(t, server)
	check(t, server.Start())
	c.verify(ctx, t, 0)
}

func TestAcknowledgedWritesSurviveAKillUnderLoad_Slow(t *testing.T) {
	// The kill comes long before the clients could finish.
	const rounds = 200
	ctx := bounded(t)
	server := harness.StartBulkhead(t, harness.Options{})
	c := newContest(ctx, t, server)

	loadCtx, stopLoad := context.WithCancel(ctx)
	defer stopLoad()
	var killing atomic.Bool
	var load sync.WaitGroup
	t.Cleanup(load.Wait)
	load.Go(func() {
		c.run(loadCtx, rounds, func(err error) {
			if !killing.Load() {
				t.Error(err)
			}
		})
	})
	eventually(t, "writes are flowing", func() bool { return c.patches.Load() >= 4*contenders })
	killing.Store(true)
	killHost(t, server)
	stopLoad()
	load.Wait()
	if c.increments.Load() == contenders*rounds {
		t.Fatal("the clients finished before the kill")
	}

	check(t, server.Start())
	c.verify(ctx, t, contenders)
}

// killHost sends SIGKILL to the host alone. Its plugins must end by themselves.
func killHost(t *testing.T, server *harness.Bulkhead) {
	t.Helper()
	plugins, err := server.PluginPIDs()
	check(t, err)
	if len(plugins) == 0 {
		t.Fatal("the host has no plugin process")
	}
	server.Kill()
	for name, pid := range plugins {
		eventually(t, name+" has followed its host", func() bool { return !harness.Alive(pid) })
	}
}

// contest is many clients writing one object, and what the server acknowledged to them.
type contest struct {
	client                         corev1client.ConfigMapInterface
	increments, conflicts, patches atomic.Int64
	// patched counts each patching client's keys.
	patched [contenders]int
}

func newContest(ctx context.Context, t *testing.T, server *harness.Bulkhead) *contest {
	c := &contest{client: server.Client(harness.Admin).CoreV1().ConfigMaps(namespace)}
	_, err := c.client.Create(ctx, &corev1.ConfigMap{ObjectMeta: named(contested), Data: map[string]string{counterKey: "0"}}, metav1.CreateOptions{})
	check(t, err)
	return c
}

func patchedKey(client, round int) string { return fmt.Sprintf("client-%d-%d", client, round) }

// run lets every client write rounds times. A client stops at its first error.
func (c *contest) run(ctx context.Context, rounds int, failed func(error)) {
	var clients sync.WaitGroup
	repeat := func(write func() error) {
		clients.Go(func() {
			for range rounds {
				if err := write(); err != nil {
					failed(err)
					return
				}
			}
		})
	}
	for client := range contenders {
		repeat(func() error { return c.increment(ctx) })
		repeat(func() error { return c.patch(ctx, client) })
	}
	clients.Wait()
}

func (c *contest) increment(ctx context.Context) error {
	for {
		object, err := c.client.Get(ctx, contested, metav1.GetOptions{})
		if err != nil {
			return err
		}
		count, err := strconv.Atoi(object.Data[counterKey])
		if err != nil {
			return err
		}
		object.Data[counterKey] = strconv.Itoa(count + 1)
		switch _, err := c.client.Update(ctx, object, metav1.UpdateOptions{}); {
		case err == nil:
			c.increments.Add(1)
			return nil
		case !apierrors.IsConflict(err):
			return err
		}
		c.conflicts.Add(1)
	}
}

// patch never retries: a patch that names no resourceVersion must not conflict.
func (c *contest) patch(ctx context.Context, client int) error {
	body := fmt.Appendf(nil, `{"data":{%q:"set"}}`, patchedKey(client, c.patched[client]))
	if _, err := c.client.Patch(ctx, contested, types.MergePatchType, body, metav1.PatchOptions{}); err != nil {
		return err
	}
	c.patched[client]++
	c.patches.Add(1)
	return nil
}

// verify allows for as many committed but unanswered increments as inFlight.
func (c *contest) verify(ctx context.Context, t *testing.T, inFlight int64) {
	t.Helper()
	object, err := c.client.Get(ctx, contested, metav1.GetOptions{})
	check(t, err)
	count, err := strconv.ParseInt(object.Data[counterKey], 10, 64)
	check(t, err)
	if acknowledged := c.increments.Load(); count < acknowledged || count > acknowledged+inFlight {
		t.Errorf("the counter is %d after %d acknowledged increments and %d in flight", count, acknowledged, inFlight)
	}
	for client, rounds := range c.patched {
		for round := range rounds {
			if key := patchedKey(client, round); object.Data[key] != "set" {
				t.Errorf("the acknowledged patch of %s is lost", key)
			}
		}
	}
}
