package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// steadyTraffic is clients that must notice nothing. Each writer counts up in a ConfigMap of its
// own, so a watch that skips, repeats or reorders an event shows it at once.
type steadyTraffic struct {
	t        *testing.T
	client   kubernetes.Interface
	services bool

	stopping atomic.Bool
	writers  sync.WaitGroup
	written  [3]atomic.Int64
	seen     [2][3]atomic.Int64
}

// strictTransport sees the failures that client-go would hide by trying again.
type strictTransport struct {
	t    *testing.T
	next http.RoundTripper
}

func (s strictTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := s.next.RoundTrip(request)
	if err != nil {
		s.t.Errorf("%s %s: %v", request.Method, request.URL, err)
	} else if response.StatusCode >= http.StatusBadRequest {
		s.t.Errorf("%s %s: %s", request.Method, request.URL, response.Status)
	}
	return response, err
}

// startSteadyTraffic makes Services as well, if there is an allocator.
func startSteadyTraffic(r *reloadable) *steadyTraffic {
	_, services := r.plugins()["allocator"]
	return startTraffic(r, services)
}

// startTraffic runs until the test ends, and then checks that the watches saw every write.
func startTraffic(r *reloadable, services bool) *steadyTraffic {
	t := r.t
	// Not as the administrator, whom flow control lets through.
	_, err := r.Client(harness.Admin).RbacV1().ClusterRoleBindings().Create(bounded(t), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named("steady"),
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: string(harness.Alice)}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	}, metav1.CreateOptions{})
	check(t, err)
	config := r.Config(harness.Alice)
	eventually(t, "the role is in force", func() bool {
		code, _, _ := exchange(t, config, "GET", "/api/v1/secrets")
		return code == http.StatusOK
	})
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return strictTransport{t, next} })
	s := &steadyTraffic{t: t, client: kubernetes.NewForConfigOrDie(config), services: services}

	ctx, cancel := context.WithCancel(context.Background())
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		defer watchers.Wait()
		defer cancel()
		s.stopping.Store(true)
		s.writers.Wait()
		s.awaitWatches()
	})
	for i := range s.seen {
		events, err := s.client.CoreV1().ConfigMaps(namespace).Watch(ctx, metav1.ListOptions{LabelSelector: "writer"})
		check(t, err)
		watchers.Go(func() { s.follow(ctx, events, &s.seen[i]) })
	}
	for i := range s.written {
		s.writers.Go(func() {
			if err := s.write(ctx, i); err != nil {
				t.Errorf("writer %d: %v", i, err)
			}
		})
	}
	s.advance()
	return s
}

func (s *steadyTraffic) write(ctx context.Context, writer int) error {
	ctx, cancel := context.WithTimeout(ctx, 3*timeout)
	defer cancel()
	configMaps, name := s.client.CoreV1().ConfigMaps(namespace), fmt.Sprint("steady-", writer)
	object, err := configMaps.Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"writer": strconv.Itoa(writer)}},
		Data:       map[string]string{"count": "1"},
	}, metav1.CreateOptions{})
	for err == nil {
		count := s.written[writer].Add(1)
		if err := s.readBack(ctx, object, count); err != nil || s.stopping.Load() {
			return err
		}
		object.Data["count"] = strconv.FormatInt(count+1, 10)
		object, err = configMaps.Update(ctx, object, metav1.UpdateOptions{})
	}
	return err
}

func (s *steadyTraffic) readBack(ctx context.Context, written *corev1.ConfigMap, count int64) error {
	list, err := s.client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{LabelSelector: "writer=" + written.Labels["writer"]})
	if err != nil {
		return err
	}
	if len(list.Items) != 1 || list.Items[0].ResourceVersion != written.ResourceVersion {
		return fmt.Errorf("a list after revision %s gave %v", written.ResourceVersion, list.Items)
	}
	if !s.services || count%4 != 0 {
		return nil
	}
	services := s.client.CoreV1().Services(namespace)
	service := &corev1.Service{ObjectMeta: named(written.Name), Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Ports: []corev1.ServicePort{{Port: 80}}}}
	if _, err := services.Create(ctx, service, metav1.CreateOptions{}); err != nil {
		return err
	}
	return services.Delete(ctx, service.Name, metav1.DeleteOptions{})
}

func (s *steadyTraffic) follow(ctx context.Context, events watch.Interface, seen *[3]atomic.Int64) {
	defer events.Stop()
	for event := range events.ResultChan() {
		object, ok := event.Object.(*corev1.ConfigMap)
		if !ok {
			break
		}
		writer, _ := strconv.Atoi(object.Labels["writer"])
		if want := strconv.FormatInt(seen[writer].Add(1), 10); object.Data["count"] != want {
			s.t.Errorf("a watch got count %s of writer %d, want %s", object.Data["count"], writer, want)
			return
		}
	}
	if ctx.Err() == nil {
		s.t.Error("a watch ended")
	}
}

// advance returns once every writer has written again, and the watches have seen that.
func (s *steadyTraffic) advance() {
	s.t.Helper()
	for i := range s.written {
		before := s.written[i].Load()
		eventually(s.t, "a writer goes on", func() bool { return s.t.Failed() || s.written[i].Load() > before })
	}
	s.awaitWatches()
}

func (s *steadyTraffic) awaitWatches() {
	s.t.Helper()
	for writer := range s.written {
		goal := s.written[writer].Load()
		for i := range s.seen {
			// Not eventually: its context has ended by the time of a clean-up.
			err := wait.PollUntilContextTimeout(context.Background(), time.Millisecond, timeout, true, func(context.Context) (bool, error) {
				return s.t.Failed() || s.seen[i][writer].Load() >= goal, nil
			})
			if err != nil {
				s.t.Errorf("a watch saw %d of %d writes", s.seen[i][writer].Load(), goal)
			}
		}
	}
}
