package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

const timeout = time.Minute

// cluster reads from the server, not from the operator's cache.
var cluster client.Client

func TestMain(m *testing.M) {
	if os.Getenv("KUBEBUILDER_ASSETS") == "" {
		fmt.Fprintln(os.Stderr, "these tests need an API server: KUBEBUILDER_ASSETS=$(bulkhead envtest DIR) go test")
		os.Exit(1)
	}
	if err := withOperator(func() { m.Run() }); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func withOperator(run func()) (err error) {
	ctrl.SetLogger(zap.New(zap.WriteTo(io.Discard)))
	environment := &envtest.Environment{
		CRDDirectoryPaths:        []string{"config/crd"},
		ErrorIfCRDPathMissing:    true,
		WebhookInstallOptions:    envtest.WebhookInstallOptions{Paths: []string{"config/webhook"}},
		ControlPlaneStartTimeout: 2 * timeout,
		ControlPlaneStopTimeout:  timeout,
	}
	config, err := environment.Start()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, environment.Stop()) }()

	hooks := environment.WebhookInstallOptions
	manager, err := newManager(config, webhook.Options{Host: hooks.LocalServingHost, Port: hooks.LocalServingPort, CertDir: hooks.LocalServingCertDir})
	if err != nil {
		return err
	}
	if cluster, err = client.New(config, client.Options{Scheme: manager.GetScheme()}); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan error)
	go func() { stopped <- manager.Start(ctx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-stopped)
	}()

	// Both webhooks are in force once one Website is defaulted and another refused.
	if err := poll(ctx, func() bool {
		good, bad := website("default", "home"), website("default", "about")
		return cluster.Create(ctx, good, client.DryRunAll) == nil && good.Spec.Title != "" && apierrors.IsForbidden(cluster.Create(ctx, bad, client.DryRunAll))
	}); err != nil {
		return fmt.Errorf("waiting for the webhooks: %w", err)
	}
	run()
	return nil
}

func poll(ctx context.Context, holds func() bool) error {
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, timeout, true, func(context.Context) (bool, error) { return holds(), nil })
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if err := poll(t.Context(), holds); err != nil {
		t.Fatalf("waiting until %s: %v", what, err)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func website(namespace string, pages ...string) *Website {
	return &Website{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "shop"}, Spec: WebsiteSpec{Pages: pages}}
}

// publish makes a Website in a namespace of its own, and waits for the operator.
func publish(t *testing.T, pages ...string) *Website {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "test-"}}
	check(t, cluster.Create(t.Context(), namespace))
	site := website(namespace.Name, pages...)
	check(t, cluster.Create(t.Context(), site))
	awaitOperator(t, site)
	return site
}

func awaitOperator(t *testing.T, site *Website) {
	t.Helper()
	eventually(t, "the operator has seen the Website", func() bool {
		check(t, cluster.Get(t.Context(), client.ObjectKeyFromObject(site), site))
		return site.Status.ObservedGeneration == site.Generation
	})
}

func pagesOf(t *testing.T, site *Website) []corev1.ConfigMap {
	t.Helper()
	var pages corev1.ConfigMapList
	check(t, cluster.List(t.Context(), &pages, client.InNamespace(site.Namespace), client.HasLabels{pageLabel}))
	return pages.Items
}
