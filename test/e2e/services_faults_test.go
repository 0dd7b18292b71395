package e2e

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

func TestTwoHostsNeverGiveAnAddressTwice_Slow(t *testing.T) {
	t.Parallel()
	const clients, capacity, mostRounds = 64, 125, 2000
	ctx := bounded(t)
	options := allocatorOn(harness.StartEtcd(t), "{serviceCIDRs: [10.0.0.0/25], nodePorts: 30000-30124, repairInterval: 100ms}")
	elder := harness.StartBulkhead(t, options)
	hosts := []*harness.Bulkhead{elder, startBeside(t, elder)}
	services := hosts[0].Client(harness.Admin).CoreV1().Services(namespace)
	mine := metav1.ListOptions{FieldSelector: "metadata.name!=kubernetes"}
	before, err := services.List(ctx, mine)
	check(t, err)

	// Each client keeps up to two Services, which is a few more than fit.
	var created atomic.Int64
	churning, stop := context.WithCancel(ctx)
	var churn sync.WaitGroup
	defer churn.Wait()
	defer stop()
	for client := range clients {
		services := hosts[client%2].Client(harness.Admin).CoreV1().Services(namespace)
		churn.Go(func() {
			for round := 0; round < mostRounds && churning.Err() == nil; round++ {
				name := fmt.Sprintf("client-%d-%d", client, round%2)
				_ = services.Delete(ctx, name, metav1.DeleteOptions{})
				if _, err := services.Create(ctx, nodePortService(name, "", 0), metav1.CreateOptions{}); err == nil {
					created.Add(1)
				}
			}
		})
	}
	awaitProgress := func() {
		goal := created.Load() + clients
		eventually(t, "more Services are created", func() bool { return created.Load() >= goal })
	}
	for i, host := range hosts {
		awaitProgress()
		var pid int
		eventually(t, "the allocator runs", func() bool { pid = allocatorOf(t, host).pid; return pid > 0 })
		kill(t, pid)
		awaitProgress()
		func() {
			check(t, host.Signal(syscall.SIGSTOP))
			defer func() { check(t, host.Signal(syscall.SIGCONT)) }()
			other := hosts[1-i]
			goal := allocatorOf(t, other).passes + 5
			eventually(t, "repair has taken back what the frozen host was writing", func() bool { return allocatorOf(t, other).passes >= goal })
		}()
	}
	awaitProgress()
	stop()
	churn.Wait()

	var full *corev1.ServiceList
	filler := 0
	eventually(t, "the ranges are full", func() bool {
		for err = nil; err == nil && filler < 100*capacity; filler++ {
			_, err = services.Create(ctx, nodePortService(fmt.Sprint("filler-", filler), "", 0), metav1.CreateOptions{})
		}
		full, err = services.List(ctx, mine)
		return err == nil && len(full.Items) >= capacity
	})
	wantUsage(t, hosts[1], "10.0.0.0/25: 126 used, 0 free", "30000-30124: 125 used, 0 free")

	// History shows even a duplicate that lasted for one revision.
	_, err = services.Update(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: full.Items[0].Name, Labels: map[string]string{"last": "true"}}, Spec: full.Items[0].Spec}, metav1.UpdateOptions{})
	check(t, err)
	history, err := services.Watch(ctx, metav1.ListOptions{FieldSelector: mine.FieldSelector, ResourceVersion: before.ResourceVersion})
	check(t, err)
	defer history.Stop()
	holders := map[string]string{"10.0.0.1": "kubernetes"}
	for event := range history.ResultChan() {
		service, ok := event.Object.(*corev1.Service)
		if !ok || event.Type == watch.Modified {
			break
		}
		for _, value := range []string{service.Spec.ClusterIP, fmt.Sprint(service.Spec.Ports[0].NodePort)} {
			if holder, taken := holders[value]; event.Type == watch.Added && taken {
				t.Errorf("at revision %s, %s and %s both have %s", service.ResourceVersion, holder, service.Name, value)
			}
			if holders[value] = service.Name; event.Type == watch.Deleted {
				delete(holders, value)
			}
		}
	}
	if len(holders) != 2*capacity+1 {
		t.Errorf("the history ends with %d values held, want %d", len(holders), 2*capacity+1)
	}

	for _, service := range full.Items {
		check(t, services.Delete(ctx, service.Name, metav1.DeleteOptions{}))
	}
	eventually(t, "all is free", func() bool {
		return slices.Equal(allocatorOf(t, hosts[1]).usage, []string{"10.0.0.0/25: 1 used, 125 free", "30000-30124: 0 used, 125 free"})
	})
	t.Logf("%d Services were created among the faults", created.Load())
}

func TestOnlyNewValuesNeedTheAllocator(t *testing.T) {
	t.Parallel()
	ctx := bounded(t)
	r := startReloadable(t, "plugins: {allocator: {config: {serviceCIDRs: [10.0.0.0/24]}}}")
	services := r.Client(harness.Admin).CoreV1().Services(namespace)
	_, err := services.Create(ctx, nodePortService("a", "", 0), metav1.CreateOptions{})
	check(t, err)

	pid := r.plugins()["allocator"].PID
	check(t, syscall.Kill(pid, syscall.SIGSTOP))
	waited := make(chan error, 1)
	go func() {
		_, err := services.Create(ctx, nodePortService("b", "", 0), metav1.CreateOptions{})
		waited <- err
	}()
	kept := nodePortService("a", "", 0)
	kept.Labels = map[string]string{"changed": "true"}
	_, err = services.Update(ctx, kept, metav1.UpdateOptions{})
	check(t, err)
	if !harness.Alive(pid) {
		t.Error("an update that kept its values waited for a new allocator")
	}
	kill(t, pid)
	check(t, <-waited)

	r.reload(`plugins: {allocator: {config: {serviceCIDRs: [10.0.0.0/24, "fd00::/112"]}}}`)
	_, err = services.Create(ctx, nodePortService("c", "fd00::9", 0), metav1.CreateOptions{})
	check(t, err)
}
