// Command operator renders each page of a Website into a ConfigMap. It knows nothing of Bulkhead.
package main

import (
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
)

func main() {
	ctrl.SetLogger(zap.New())
	manager, err := newManager(ctrl.GetConfigOrDie(), webhook.Options{Host: "127.0.0.1"})
	if err == nil {
		err = manager.Start(ctrl.SetupSignalHandler())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func newManager(config *rest.Config, serving webhook.Options) (ctrl.Manager, error) {
	scheme, err := newScheme()
	if err != nil {
		return nil, err
	}
	manager, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme, WebhookServer: webhook.NewServer(serving), Metrics: metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		return nil, err
	}
	controller := ctrl.NewControllerManagedBy(manager).For(&Website{}).Owns(&corev1.ConfigMap{})
	if err := controller.Complete(reconciler{manager.GetClient()}); err != nil {
		return nil, err
	}
	admission := ctrl.NewWebhookManagedBy(manager, &Website{}).WithDefaulter(webhooks{}).WithValidator(webhooks{})
	return manager, admission.Complete()
}
