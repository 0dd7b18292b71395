package audit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// A path that passes the probe and then can't be made would leave the server running with no audit log.
func TestProbeForeseesWhetherTheLogCanBeMadeAndLeavesNothing(t *testing.T) {
	for path, writable := range map[string]bool{
		"audit.log": true, "new/folders/audit.log": true, "file": true, "file/audit.log": false,
		"to-new-file": true, "to-missing-folder": false, "to-link": false, "to-missing-folder/audit.log": false,
		"loop": false,
	} {
		t.Run(path, func(t *testing.T) {
			dir := t.TempDir()
			at := func(name string) string { return filepath.Join(dir, name) }
			if err := errors.Join(
				os.WriteFile(at("file"), nil, 0o600),
				os.Symlink("new-file", at("to-new-file")),
				os.Symlink(at("unmounted/audit.log"), at("to-missing-folder")),
				os.Symlink("to-missing-folder", at("to-link")),
				os.Symlink("loop", at("loop")),
			); err != nil {
				t.Fatal(err)
			}
			before, _ := fs.Glob(os.DirFS(dir), "*")
			if err := Probe(config.Audit{PolicyFile: "policy.yaml", Path: at(path)}); (err == nil) != writable {
				t.Errorf("the probe gave %v, want success: %t", err, writable)
			}
			if after, _ := fs.Glob(os.DirFS(dir), "*"); !slices.Equal(before, after) {
				t.Errorf("the folder held %v, and holds %v after the probe", before, after)
			}
			if err := create(at(path)); (err == nil) != writable {
				t.Errorf("making the log gave %v, want success: %t", err, writable)
			}
		})
	}
}
