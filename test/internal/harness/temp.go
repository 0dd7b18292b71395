package harness

import (
	"os"
	"testing"
)

// ShortTempDir returns a folder to give a server as TMPDIR. It would pass over t.TempDir, whose path
// is too long for a socket.
func ShortTempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("/tmp", "bulkhead-temp-")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := os.RemoveAll(dir); err != nil {
			t.Error(err)
		}
	})
	return dir
}
