package supervisor

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

// OpenScratch makes a data directory in TMPDIR. The host's own files there come back if they are
// removed. If the process is killed before remove, the next host's start removes the directory.
func OpenScratch() (path string, remove func(), err error) {
	dir, err := openSocketDir(hclog.NewNullLogger())
	if err != nil {
		return "", nil, err
	}
	// Whatever keeps this from being repaired does the same to the sockets, which tell of it.
	dir.keepInRepair(func(error) {
		dir.adoptFiles(dir.path)
		dir.adoptFiles(datadir.PKI(dir.path))
	})
	return dir.path, func() { _ = dir.close() }, nil
}

// adoptFiles remembers what the files in a folder hold now. Hidden ones are still being written.
func (d *socketDir) adoptFiles(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		info, err := entry.Info()
		if err != nil || !info.Mode().IsRegular() || strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		path := filepath.Join(folder, entry.Name())
		if content, err := os.ReadFile(path); err == nil {
			d.adopt(path, func() error { return atomicfile.Write(path, content, info.Mode().Perm()) })
		}
	}
}
