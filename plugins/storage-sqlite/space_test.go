package main

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func TestQuota(t *testing.T) {
	d, err := open(t.Context(), filepath.Join(t.TempDir(), fileName), 2<<20)
	sqltest.Must(t, err)
	t.Cleanup(func() { sqltest.Must(t, d.close()) })
	storagetest.RunFull(t, serve(t, d))
}

func TestANewFileShrinksWithoutACopy(t *testing.T) {
	if mode := sqltest.Number(t, openDatabase(t, t.TempDir()), "PRAGMA auto_vacuum"); mode != incrementalMode {
		t.Errorf("auto_vacuum is %d", mode)
	}
}

// explained has the plans of its reads.
type explained struct {
	*database
	plans *strings.Builder
}

func (e explained) Read(ctx context.Context, reads ...sqlstore.Statement) error {
	for _, read := range reads {
		plan := sqlstore.Exec("EXPLAIN QUERY PLAN "+read.SQL, read.Args...)
		plan.Scan = func(rows sqlstore.Rows) (err error) {
			for err == nil && rows.Next() {
				var number int64
				var step string
				err = rows.Scan(&number, &number, &number, &step)
				e.plans.WriteString(step + "\n")
			}
			return err
		}
		if err := e.database.Read(ctx, plan); err != nil {
			return err
		}
	}
	return e.database.Read(ctx, reads...)
}

func TestStampsAreReadWithoutTheirValues(t *testing.T) {
	var plans strings.Builder
	store := serve(t, explained{openDatabase(t, t.TempDir()), &plans})
	sqltest.Get(t, store, "k")
	plans.Reset()
	sqltest.Get(t, store, "k")
	if strings.Count(plans.String(), "COVERING INDEX bulkhead_log_stamp") < 3 {
		t.Errorf("the plan of a read is:\n%s", &plans)
	}
}
