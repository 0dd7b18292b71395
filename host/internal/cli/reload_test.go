package cli

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

func TestHangUpInMidStartReloadsAfterIt(t *testing.T) {
	held, admin, release := heldStart(t)
	expectAnswer(t, admin, routes.StatusPath, http.StatusOK, `"state": "starting"`)
	must(t, held.Process.Signal(syscall.SIGHUP))
	release()
	held.awaitReady(t)
	var status string
	eventually(t, "the reload has ended", func() bool {
		status = get(admin, routes.StatusPath)
		return strings.Contains(status, "lastReload")
	})
	if strings.Contains(status, `"error"`) {
		t.Errorf("the reload failed: %s", status)
	}
}

func TestReloadRefusesWhatItCannotApply(t *testing.T) {
	folder := t.TempDir()
	dataDir, file := filepath.Join(folder, "data"), filepath.Join(folder, "config.yaml")
	failsWith(t, "no server is running", dataDir, "reload")

	// The server's variables are left out, since they would override the file.
	must(t, os.WriteFile(file, []byte("{listen: '127.0.0.1:0', dataDir: data}"), 0o600))
	launchWith(t, []string{"BULKHEAD_PLUGIN_DIR=" + pluginDir}, "serve", "--config", file).awaitReady(t)
	must(t, os.WriteFile(file, []byte("{listen: 'localhost:0', dataDir: other}"), 0o600))
	failsWith(t, "listen and dataDir can't change at a reload", dataDir, "reload")
	failsWith(t, "is not the server's config file", dataDir, "reload", "--config", os.DevNull)

	must(t, os.Remove(file))
	failsWith(t, "reading the config file", dataDir, "reload")
	must(t, syscall.Mkfifo(file, 0o600))
	failsWith(t, "is not a regular file", dataDir, "reload")
}
