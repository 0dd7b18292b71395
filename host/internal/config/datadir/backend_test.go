package datadir

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestRecordTellsAPluginsStoresApart(t *testing.T) {
	embedded, external := Backend{Use: "etcd", Store: "embedded"}, Backend{Use: "etcd", Store: "external", StoreID: "1"}
	path := t.TempDir()
	const marker = `{"format":1,"backend":"etcd"}`
	if err := os.WriteFile(filepath.Join(path, markerName), []byte(marker), 0o600); err != nil {
		t.Fatal(err)
	}
	dir := open(t, path)
	if err := dir.Bind(embedded, true, Cluster{}); err != nil {
		t.Fatal(err)
	}
	expectError(t, Check(path, external), "bulkhead storage migrate --data-dir "+path)

	if err := dir.Bind(external, false, Cluster{}, Stale{Backend: embedded, Revision: 7}); err != nil {
		t.Fatal(err)
	}
	expectError(t, Check(path, embedded), "stale since a migration")
	expectError(t, Check(path, Backend{Use: "etcd", Store: "external", StoreID: "2"}), "leads to etcd (external, 2)")
	if err := errors.Join(Check(path, Backend{Use: "etcd", Store: "external"}),
		dir.Bind(Backend{Use: "etcd", Store: "renamed", StoreID: "1"}, false, Cluster{})); err != nil {
		t.Error(err)
	}
	if record, err := Read(path); err != nil || record.StaleAt(embedded) != 7 {
		t.Errorf("record %+v, %v; want the embedded store stale at 7", record, err)
	}

	if err := dir.Bind(embedded, true, Cluster{}, Stale{Backend: external, Revision: 9}); err != nil {
		t.Fatal(err)
	}
	if record, err := Read(path); err != nil || record.StaleAt(embedded) != 0 || record.StaleAt(external) != 9 {
		t.Errorf("record %+v, %v after migrating back", record, err)
	}
}
