package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	markerName = "bulkhead.json"
	// format rises whenever an older Bulkhead would misread the directory.
	format = 1
)

type marker struct {
	Format  int    `json:"format"`
	Backend string `json:"backend"`
}

// Check reports whether this program may serve the directory at path from backend. It changes
// nothing, and a directory that does not exist yet passes.
func Check(path, backend string) error {
	file := filepath.Join(path, markerName)
	content, err := os.ReadFile(file)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return fmt.Errorf("reading the data directory: %w", err)
	}
	var recorded marker
	// A newer format may give the other fields other types, so its number is judged first.
	err = json.Unmarshal(content, &recorded)
	switch {
	case recorded.Format > format:
		return fmt.Errorf("data directory %s has format %d, and this bulkhead reads only up to %d; run a newer bulkhead", path, recorded.Format, format)
	case err != nil || recorded.Format < 1 || recorded.Backend == "":
		return fmt.Errorf(`%s is damaged; restore it, in the form {"format": %d, "backend": "<the storage plugin that holds the data>"}`, file, format)
	case recorded.Backend != backend:
		return fmt.Errorf("data directory %s holds the data of %s, but plugins.storage.use is %s; set it back, or choose another directory with --data-dir",
			path, recorded.Backend, backend)
	}
	return nil
}

// RecordBackend durably marks a new directory as backend's, and leaves a marked one alone. Call it
// once the backend has started and before the first write, so that a start that fails on a
// mistaken choice does not bind the directory to it.
func (d *Dir) RecordBackend(backend string) error {
	file := filepath.Join(d.path, markerName)
	if _, err := os.Stat(file); err == nil {
		return Check(d.path, backend)
	}
	content, err := json.Marshal(marker{Format: format, Backend: backend})
	if err == nil {
		err = replaceFile(file, append(content, '\n'))
	}
	if err != nil {
		return fmt.Errorf("recording the storage backend: %w", err)
	}
	return nil
}

// replaceFile leaves either the old content or all of the new, wherever a crash falls. The
// directory's lock keeps other writers off the temporary name.
func replaceFile(path string, content []byte) error {
	temporary, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = temporary.Write(content)
	if err := errors.Join(err, temporary.Sync(), temporary.Close()); err != nil {
		return err
	}
	if err := os.Rename(temporary.Name(), path); err != nil {
		return err
	}
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
