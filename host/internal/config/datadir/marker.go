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
	format = 2
)

// localInFormat1 lists the stores that were Local before the record said so.
var localInFormat1 = []string{"the embedded etcd", "the SQLite file in the data directory"}

// ErrDamaged means that the directory's record can't be read.
var ErrDamaged = errors.New("damaged")

// Record says where a data directory's data is. A directory that has never been served has the zero Record.
type Record struct {
	Format int `json:"format"`
	Backend
	// Local says that the store's files are in the plugin's folder of this directory.
	Local bool `json:"local,omitempty"`
	// Cluster is zero in format 1.
	Cluster Cluster `json:"cluster,omitzero"`
	// Leaving names a migration that may have fenced the store, and has not handed over to its target.
	Leaving string `json:"leaving,omitempty"`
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
	case err != nil || recorded.Format < 1 || recorded.Use == "",
		recorded.Cluster != Cluster{} && !recorded.Cluster.Valid():
		return Record{}, fmt.Errorf("%s is %w; to bind the directory to the store that the settings name, "+
			"run 'bulkhead storage adopt'", file, ErrDamaged)
	case recorded.Format == 1:
		recorded.Local = slices.Contains(localInFormat1, recorded.Store)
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
	return fmt.Errorf("%s; set it back, choose another directory with --data-dir, move the data with '%s', "+
		"or accept that store as it is with 'bulkhead storage adopt'", problem, migrate)
}

// Bind durably records that the directory's cluster is in backend, and no longer in those left.
// exclusive is the plugin's word that one process owns the store. Call it once the backend has
// started, so that a start that fails on a mistaken choice does not bind the directory to it.
func (d *Dir) Bind(backend Backend, exclusive bool, cluster Cluster, left ...Stale) error {
	recorded, err := Read(d.path)
	if err != nil && !errors.Is(err, ErrDamaged) {
		return err
	}
	next := Record{Backend: backend, Cluster: cluster, Local: exclusive && HasFiles(d.path, backend.Use)}
	if recorded.Backend == backend && recorded.Cluster == cluster && recorded.Leaving == "" && len(left) == 0 {
		return nil
	}
	others := slices.DeleteFunc(recorded.Stale, func(old Stale) bool { return old.Matches(backend) })
	next.Stale = append(left, others...)
	return d.write(next)
}

// BeginLeaving durably records a migration, until the next Bind.
func (d *Dir) BeginLeaving(migration string) error {
	recorded, err := Read(d.path)
	if err != nil {
		return err
	}
	recorded.Leaving = migration
	return d.write(recorded)
}

func (d *Dir) write(record Record) error {
	record.Format = format
	content, err := json.Marshal(record)
	if err == nil {
		err = atomicfile.Write(filepath.Join(d.path, markerName), append(content, '\n'), 0o600)
	}
	if err != nil {
		return fmt.Errorf("recording the data directory's store: %w", err)
	}
	return nil
}
