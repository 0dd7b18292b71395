package main

import (
	"context"
	"fmt"
	"os"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// swapped reports whether the path no longer leads to the open file, as when a copy has been moved there.
// Writes to the open one would be acknowledged, and lost at the next start.
func (d *database) swapped() bool {
	found, err := os.Stat(d.path)
	return d.file == nil || err != nil || !os.SameFile(found, d.identity)
}

// followPath opens the file that is now at the path. It never makes one. The caller has the turn.
func (d *database) followPath(ctx context.Context) error {
	if !d.swapped() {
		return nil
	}
	d.reading.Lock()
	defer d.reading.Unlock()
	if d.file != nil {
		// The log is still the old file's, and SQLite would apply it to the new.
		if err := d.checkpoint(); err != nil {
			return err
		}
		_ = d.file.close() // All that it had is in the old file.
	}
	var err error
	if d.file, err = openFile(ctx, d.path); err != nil {
		return fmt.Errorf("%w: the file was moved or replaced while in use: %w", storage.ErrUnavailable, err)
	}
	usage, err := d.measure()
	if err == nil {
		d.usage.Store(&usage)
	}
	return translate(err)
}

// Reconnect has nothing to do: all connections are to one file.
func (d *database) Reconnect() {}
