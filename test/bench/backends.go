package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// backends is Bulkhead on each storage plugin that can run here.
func backends() []server {
	var sides []server
	for _, backend := range harness.Backends {
		side := server{name: backend, launch: func() (*instance, error) { return launchWith([]string{"plugins.storage.use=" + backend}) }}
		if backend == "storage-postgres" {
			if !postgrestest.Installed() {
				fmt.Fprintln(os.Stderr, "leaving out storage-postgres:", postgrestest.ErrNotInstalled)
				continue
			}
			side.prepare = prepareDatabase
		}
		sides = append(sides, side)
	}
	return sides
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
	return func() (*instance, error) { return launchWith(settings) }, database.Close, nil
}

// printBackends has a column for each side.
func (r *report) printBackends(w io.Writer) error {
	var table strings.Builder
	table.WriteString("| Workload |")
	for _, side := range r.sides {
		fmt.Fprintf(&table, " %s |", side.name)
	}
	table.WriteString("\n|---|" + strings.Repeat("--:|", len(r.sides)))
	for _, row := range r.rows {
		fmt.Fprintf(&table, "\n| %s |", row.workload)
		for _, samples := range row.sides {
			fmt.Fprintf(&table, " %s%s", number(median(samples, func(s sample) float64 { return s.value })), row.unit)
			if p99 := median(samples, func(s sample) float64 { return s.p99 }); p99 > 0 {
				fmt.Fprintf(&table, " (p99 %s ms)", number(p99))
			}
			table.WriteString(" |")
		}
	}
	_, err := io.WriteString(w, table.String()+"\n\nMemory and start time leave out the PostgreSQL server.\n")
	return err
}
