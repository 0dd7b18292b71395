package bootstrap

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes/fake"
)

func TestTrackingDateIsSetOnce(t *testing.T) {
	b := &Bootstrap{client: fake.NewSimpleClientset()}
	configMaps := b.client.CoreV1().ConfigMaps(metav1.NamespaceSystem)
	must(t, b.keepTrackingDate(t.Context()))
	for date, kept := range map[string]bool{"2020-01-02": true, "yesterday": false} {
		record, err := configMaps.Get(t.Context(), trackingName, metav1.GetOptions{})
		must(t, err)
		record.Data[trackingKey] = date
		_, err = configMaps.Update(t.Context(), record, metav1.UpdateOptions{})
		must(t, err)

		must(t, b.keepTrackingDate(t.Context()))
		record, err = configMaps.Get(t.Context(), trackingName, metav1.GetOptions{})
		must(t, err)
		if got := record.Data[trackingKey]; !isDate(got) || (got == date) != kept {
			t.Errorf("%q became %q", date, got)
		}
	}
}
