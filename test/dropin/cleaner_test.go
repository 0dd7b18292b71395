package dropin

import (
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// Under this name the data directory is in TMPDIR too. A reload reads its keys, and the controllers its CA.
func TestAnEmptiedTempIsRepaired(t *testing.T) {
	t.Parallel()
	temp := harness.ShortTempDir(t)
	server := standIn(t, harness.ReferenceOptions{Env: []string{"TMPDIR=" + temp, "BULKHEAD_PLUGINS__CONTROLLERS__ENABLED=true"}})
	admin := server.Client(harness.Admin).CoreV1()
	reload := func() error { return admin.RESTClient().Post().AbsPath("/bulkhead/v1/reload").Do(bounded(t)).Error() }
	check(t, reload())
	folders, err := filepath.Glob(filepath.Join(temp, "*"))
	if err != nil || len(folders) != 2 {
		t.Fatalf("TMPDIR holds %v, %v", folders, err)
	}
	for _, folder := range folders {
		eventually(t, func() error { return os.RemoveAll(folder) })
	}

	eventually(t, reload)
	_, err = admin.Namespaces().Create(bounded(t), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "after"}}, metav1.CreateOptions{})
	check(t, err)
	eventually(t, func() error {
		_, err := admin.ConfigMaps("after").Get(bounded(t), "kube-root-ca.crt", metav1.GetOptions{})
		return err
	})
}
