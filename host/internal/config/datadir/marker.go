package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

const (
	markerName = "bulkhead.json"
	// format rises whenever an older Bulkhead would misread the directory.
	format = 1
)

// Record says where a data directory's data is. A directory that has never been served has the zero Record.
type Record struct {
	Format int `json:"format"`
	Backend
	// Stale lists the stores that the data was migrated from.
	Stale []Stale `json:"stale,omitempty"`
}

// Stale is a store as a migration left it.
type Stale struct {
	Backend
	Revision int64 `json:"revision"`
}

// StaleAt returns the revision at which the data left backend, or 0 if it never did.
func (r Record) StaleAt(backend Backend) int64 {
	for _, stale := range r.Stale {
		if stale.Matches(backend) {
			return stale.Revision
		}
	}
	return 0
}

// Read returns the record of the data directory at path.
func Read(path string) (Record, error) {
	file := filepath.Join(path, markerName)
	content, err := textfile.Read(file)
	if errors.Is(err, os.ErrNotExist) {
		return Record{}, nil
	}
	if err != nil {
		return Record{}, fmt.Errorf("reading the data directory: %w", err)
	}
	var recorded Record
	// A newer format may give the other fields other types, so its number is judged first.
	err = json.Unmarshal(content, &recorded)
	switch {
	case recorded.Format > format:
		return Record{}, fmt.Errorf("data directory %s has format %d, and this bulkhead reads only up to %d; "+
			"run a newer bulkhead", path, recorded.Format, format)
	case err != nil || recorded.Format < 1 || recorded.Use == "":
		return Record{}, fmt.Errorf(`%s is damaged; restore it, in the form `+
			`{"format": %d, "backend": "<the storage plugin that holds the data>"}`, file, format)
	}
	return recorded, nil
}

// Check reports whether this program may serve the directory at path from backend, as far as that
// is known. It changes nothing, and a directory that does not exist yet passes.
func Check(path string, backend Backend) error {
	recorded, err := Read(path)
	if err != nil || recorded.Use == "" || recorded.Matches(backend) {
		return err
	}
	const holds = "data directory %s holds the data of %s, but "
	problem := fmt.Sprintf(holds+"plugins.storage.use is %s", path, recorded.Use, backend.Use)
	if recorded.Use == backend.Use {
		problem = fmt.Sprintf(holds+"plugins.storage.config leads to %s", path, recorded.Backend, backend)
	}
	migrate := "bulkhead storage migrate --data-dir " + path + " --config OLD.yaml --to NEW.yaml"
	if recorded.StaleAt(backend) > 0 {
		return fmt.Errorf("%s, whose copy has been stale since a migration; "+
			"serve the settings that were given as --to, or move the data back with '%s --replace-stale'",
			problem, migrate)
	}
	advice := "set it back, choose another directory with --data-dir, or move the data with '" + migrate + "'"
	if recorded.Use == backend.Use {
		advice += `. To serve this store as it is, as after restoring an etcd snapshot, ` +
			`delete "store" and "storeID" from ` + filepath.Join(path, markerName)
	}
	return fmt.Errorf("%s; %s", problem, advice)
}

// RecordBackend is Check, and then durably records what is newly known of the backend. Call it once
// the backend has started and before the first write, so that a start that fails on a mistaken
// choice does not bind the directory to it. Nor does a volatile backend, which leaves no data.
func (d *Dir) RecordBackend(backend Backend) error {
	if err := Check(d.path, backend); err != nil || backend.Volatile() {
		return err
	}
	return d.SwitchBackend(backend)
}

// SwitchBackend durably records that the data is now in backend, and no longer in those left.
func (d *Dir) SwitchBackend(backend Backend, left ...Stale) error {
	recorded, err := Read(d.path)
	if err != nil || (recorded.Backend == backend && len(left) == 0) {
		return err
	}
	stale := slices.DeleteFunc(recorded.Stale, func(old Stale) bool { return old.Matches(backend) })
	content, err := json.Marshal(Record{Format: format, Backend: backend, Stale: append(left, stale...)})
	if err == nil {
		err = atomicfile.Write(filepath.Join(d.path, markerName), append(content, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("recording the storage backend: %w", err)
	}
	return nil
}
