package main

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"syscall"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/storagetest"
)

func quotaIsKept(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	settings.QuotaBytes = 2 << 20
	store, other := host(t, settings), host(t, settings)
	storagetest.RunFull(t, store)
	usage, err := storage.UsageOf(t.Context(), other)
	if err != nil || usage.Quota != settings.QuotaBytes || usage.Used < 256<<10 || usage.Used > 512<<10 {
		t.Errorf("with 256 KiB stored, another host reports %+v, %v", usage, err)
	}
}

// The tables are on a real disk of 48 MiB, which only root can mount.
func smallDisk(t *testing.T, server *postgrestest.Server, settings config.Config) {
	disk, err := os.MkdirTemp("", "postgres-disk-")
	sqltest.Must(t, err)
	t.Cleanup(func() { sqltest.Must(t, os.Remove(disk)) })
	unmount, err := postgrestest.MountSmallDisk(disk, 48<<20)
	if errors.Is(err, syscall.EPERM) || errors.Is(err, syscall.EACCES) || errors.Is(err, errors.ErrUnsupported) {
		t.Skip("cannot mount a small disk: ", err)
	}
	sqltest.Must(t, err)
	t.Cleanup(func() { sqltest.Must(t, unmount()) })
	pool, err := settings.Pool()
	sqltest.Must(t, err)
	name := pool.ConnConfig.Database
	administer(t, server, "CREATE TABLESPACE small LOCATION '"+disk+"'")
	administer(t, server, "ALTER DATABASE "+name+" SET TABLESPACE small")
	t.Cleanup(func() { administer(t, server, "DROP DATABASE "+name+" WITH (FORCE)") })

	store, noise := host(t, settings), rand.NewChaCha8([32]byte{})
	var items []storage.Write
	fill := func(size int, useReserve bool) (count int) {
		for ; count < 10_000; count++ {
			write := storage.Write{Key: fmt.Sprint(len(items)), Value: make([]byte, size), UseReserve: useReserve}
			_, _ = noise.Read(write.Value) // never fails
			outcome, err := store.Commit(t.Context(), write)
			if errors.Is(err, storage.ErrFull) {
				return count
			}
			sqltest.Must(t, err)
			items = append(items, storage.Write{Key: write.Key, IfRevision: outcome.Revision, Delete: true})
		}
		t.Fatal("the disk does not fill")
		return 0
	}
	first := fill(256<<10, false)
	for round := range 2 {
		fill(1500, false)
		// The first round leaves the reserve to the deletes, and the second lets puts spend theirs.
		if round == 1 {
			if got := fill(256<<10, true); got < 32 {
				t.Fatalf("the reserve took %d puts", got)
			}
			fill(1500, true)
		}
		var last storage.Outcome
		for _, removal := range items {
			if last, err = store.Commit(t.Context(), removal); err != nil || !last.Committed {
				t.Fatalf("round %d: a delete on the full disk: %+v, %v", round, last, err)
			}
		}
		items = nil
		sqltest.Must(t, store.Compact(t.Context(), last.Revision))
		if again := fill(256<<10, false); first < 32 || again < first*3/4 {
			t.Fatalf("round %d: the disk took %d puts at first, and %d once it was emptied", round, first, again)
		}
	}
}
