package supervisor

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

// Scratch is a data directory in TMPDIR. The host's own files there come back if they are removed.
type Scratch struct {
	Path string
	dir  *socketDir
}

// OpenScratch makes one. If the process is killed before Remove, the next host's start removes it.
func OpenScratch() (*Scratch, error) {
	dir, err := openSocketDir(hclog.NewNullLogger())
	if err != nil {
		return nil, err
	}
	s := &Scratch{Path: dir.path, dir: dir}
	// Whatever keeps this from being repaired does the same to the sockets, which tell of it.
	dir.keepInRepair(func(error) { s.Remember() })
	return s, nil
}

// Remember notes the files as they are now, as also happens after each repair.
func (s *Scratch) Remember() {
	s.dir.adoptFiles(s.Path)
	s.dir.adoptFiles(datadir.PKI(s.Path))
}

// Remove deletes the directory.
func (s *Scratch) Remove() { _ = s.dir.close() }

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
