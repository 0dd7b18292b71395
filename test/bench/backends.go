package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// compareBackends runs Bulkhead on each storage plugin that can run here.
func compareBackends(ctx context.Context, o options) error {
	var sides []*server
	for _, backend := range harness.Backends {
		side := onBackend(backend)
		if backend == "storage-postgres" {
			if !postgrestest.Installed() {
				progress("leaving out storage-postgres: %v", postgrestest.ErrNotInstalled)
				continue
			}
			side.prepare = prepareDatabase
		}
		sides = append(sides, side)
	}
	var measured results
	if err := compare(ctx, o, sides, &measured); err != nil {
		return err
	}
	_, err := fmt.Print(measured.sideBySide(sides...), "\nMemory and start time leave out the PostgreSQL server.\n", scaleNote(o.scale))
	return err
}

func onBackend(backend string) *server {
	return &server{name: backend, profileFolder: backend, launch: launcher(harness.Options{Set: []string{"plugins.storage.use=" + backend}})}
}

// prepareDatabase starts an empty PostgreSQL, whose own start is no part of Bulkhead's.
func prepareDatabase() (launch func() (*instance, error), release func() error, err error) {
	database, err := postgrestest.Launch()
	if err != nil {
		return nil, nil, err
	}
	settings, err := harness.UsePostgres(database)
	if err != nil {
		return nil, nil, errors.Join(err, database.Close())
	}
	return launcher(harness.Options{Set: settings}), database.Close, nil
}
