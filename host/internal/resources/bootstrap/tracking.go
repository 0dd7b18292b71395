package bootstrap

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	trackingName     = "kube-apiserver-legacy-service-account-token-tracking"
	trackingKey      = "since"
	trackingInterval = time.Hour
)

// keepTrackingDate records since when the server has labelled each token Secret with its last use.
// The controller manager removes unused ones only after that date is long past.
func (b *Bootstrap) keepTrackingDate(ctx context.Context) error {
	configMaps := b.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	today := map[string]string{trackingKey: time.Now().UTC().Format(time.DateOnly)}
	record, err := configMaps.Get(ctx, trackingName, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		first := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: trackingName}, Data: today}
		_, err = configMaps.Create(ctx, first, metav1.CreateOptions{})
	case err == nil && !isDate(record.Data[trackingKey]):
		record.Data = today
		_, err = configMaps.Update(ctx, record, metav1.UpdateOptions{})
	}
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		return nil
	}
	return err
}

func isDate(text string) bool {
	_, err := time.Parse(time.DateOnly, text)
	return err == nil
}
