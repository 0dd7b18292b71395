package namespaces

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/mirror"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	accountName = "default"
	bundleName  = "kube-root-ca.crt"
	bundleKey   = "ca.crt"
	// writtenAnnotation holds the checksum of the bundle that this plugin wrote. A bare mark would
	// not do: the controller manager replaces the bundle and keeps the annotations.
	writtenAnnotation     = "bulkhead.io/ca-sha256"
	descriptionAnnotation = "kubernetes.io/description"
	description           = "Contains a CA bundle that can be used to verify the kube-apiserver " +
		"when using internal endpoints such as the internal service IP or kubernetes.default.svc. " +
		"No other usage is guaranteed across distributions of Kubernetes clusters."

	bundleCheckInterval = 2 * time.Second
)

func (c *Controller) ensureAccount(ctx context.Context, namespace string) error {
	if !c.ServiceAccount {
		return nil
	}
	if account, err := c.Client.Metadata(ctx, serviceAccounts, namespace, accountName); account != nil || err != nil {
		return err
	}
	account := corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: accountName}}
	return c.create(ctx, serviceAccounts.Path(namespace, ""), account)
}

func (c *Controller) ensureBundle(ctx context.Context, namespace string) error {
	if c.CAFile == "" {
		return nil
	}
	content, err := os.ReadFile(c.CAFile)
	if err != nil {
		return fmt.Errorf("reading the host's CA bundle: %w", err)
	}
	bundle, published := string(content), corev1.ConfigMap{}
	err = c.Client.Get(ctx, configMaps.Path(namespace, bundleName), &published)
	if kube.IsAbsent(err, bundleName) {
		annotations := map[string]string{descriptionAnnotation: description, writtenAnnotation: checksum(bundle)}
		return c.create(ctx, configMaps.Path(namespace, ""), corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: bundleName, Annotations: annotations},
			Data:       map[string]string{bundleKey: bundle},
		})
	}
	old := published.Data[bundleKey]
	if err != nil || old == bundle || old == "" || published.Annotations[writtenAnnotation] != checksum(old) {
		return err
	}
	published.Data[bundleKey], published.Annotations[writtenAnnotation] = bundle, checksum(bundle)
	return c.Client.Update(ctx, configMaps.Path(namespace, bundleName), published)
}

func checksum(bundle string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(bundle))) }

func (c *Controller) create(ctx context.Context, collection string, object any) error {
	if err := c.Client.Create(ctx, collection, object); kube.StatusOf(err).Reason != "AlreadyExists" {
		return err
	}
	return nil
}

// followBundle has every namespace looked at again when the host's certificate changes.
func (c *Controller) followBundle(ctx context.Context) {
	// A file that can't be read is reported by ensureBundle.
	last, _ := os.ReadFile(c.CAFile)
	for retry.Sleep(ctx, bundleCheckInterval) {
		if bundle, err := os.ReadFile(c.CAFile); err == nil && !bytes.Equal(bundle, last) {
			last = bundle
			for _, namespace := range c.Mirror.All(mirror.Namespace) {
				c.queue.Add(namespace.Name)
			}
		}
	}
}
