package datadir

import (
	"os"
	"path/filepath"
	"testing"
)

// A damaged marker must never pass for a directory that is new, or for one of another backend.
func FuzzAMarkerBindsItsDirectory(f *testing.F) {
	for _, marker := range []string{
		`{"format":1,"backend":"storage-etcd","store":"embedded","storeID":"1",
			"stale":[{"backend":"storage-sqlite","revision":7}]}`,
		`{"format":2,"backend":"a","local":true,"cluster":{"id":"c","since":1},"leaving":"m"}`,
		`{"format":3,"backend":{}}`, `{"format":1}`, "null", "",
	} {
		f.Add([]byte(marker))
	}
	dir := &Dir{path: f.TempDir()}
	f.Fuzz(func(t *testing.T, marker []byte) {
		if err := os.WriteFile(filepath.Join(dir.path, markerName), marker, 0o600); err != nil {
			t.Fatal(err)
		}
		recorded, err := Read(dir.path)
		if Check(dir.path, Backend{Use: recorded.Use + "-other"}) == nil {
			t.Errorf("another backend was accepted after %+v (%v)", recorded, err)
		}
		if err == nil && (recorded.Format > format || Check(dir.path, recorded.Backend) != nil) {
			t.Errorf("%+v was read, but can't be served", recorded)
		}
	})
}
