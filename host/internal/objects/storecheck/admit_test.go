package storecheck

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

func TestWhichStoresADirectoryAdmits(t *testing.T) {
	const (
		place     = `"backend":"etcd","store":"external","storeID":"1"`
		moved     = `"backend":"etcd","store":"external","storeID":"0"`
		stale     = `,"stale":[{` + place + `,"revision":7}]`
		released  = `{"format":1,` + place + `}`
		original  = `{"format":2,` + place + `,"cluster":{"id":"a"}}`
		restored  = `{"format":2,` + place + `,"cluster":{"id":"a","since":5}}`
		elsewhere = `{"format":2,` + moved + `,"cluster":{"id":"a"}}`
		fence     = `"id":"a","fence":{"migration":"m","to":"sqlite","since":9}`
	)
	identity := func(fields string) []string { return []string{identityKey, `{"format":1,` + fields + `}`} }
	implied := func(id string) []string { return []string{namespaceKey, `{"metadata":{"uid":"` + id + `"}}`} }
	for name, c := range map[string]struct {
		record  string
		store   []string
		refusal string
	}{
		"both new":                 {"", nil, ""},
		"a further host":           {"", identity(`"id":"a"`), ""},
		"the same":                 {original, identity(`"id":"a","later":{"x":1}`), ""},
		"rebuilt from a snapshot":  {elsewhere, identity(`"id":"a"`), ""},
		"rewound to before its ID": {original, implied("a"), ""},
		"restored by another host": {elsewhere, identity(`"id":"a","since":5`), ""},
		"emptied":                  {original, nil, "holds no cluster under this storagePrefix, and cluster a was"},
		"another cluster":          {original, identity(`"id":"b"`), "holds cluster b, and cluster a was expected"},
		"kube-apiserver's":         {original, implied("b"), "holds cluster b"},
		"superseded":               {restored, identity(`"id":"a","since":4`), "has superseded"},
		"fenced":                   {original, identity(fence), `stale since a migration of cluster a to "sqlite"`},
		"fenced, to a new host":    {"", identity(fence), "stale since a migration"},
		"fenced by another run":    {`{"format":2,` + place + `,"leaving":"n"}`, identity(fence), "stale since"},
		"damaged":                  {original, identity(`"id":"\u001b"`), "identity is damaged"},
		"newer":                    {original, []string{identityKey, `{"format":2,"id":{}}`}, "run a newer bulkhead"},
		"half copied":              {"", []string{"/registry/bulkhead/unfinished", "{}"}, "unfinished copy"},
		"format 1":                 {released, implied("a"), ""},
		"format 1, emptied":        {released, nil, "holds no cluster"},
		"format 1, another store":  {`{"format":1,` + moved + `}`, identity(`"id":"b"`), "leads to etcd (external, 1)"},
		"format 1, migrated":       {`{"format":1,` + moved + `}`, identity(`"id":"a","since":5,"from":"0"`), ""},
		"stale, with no fence": {
			`{"format":2,` + moved + `,"cluster":{"id":"a"}` + stale + `}`, identity(`"id":"a"`), "stale since",
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, store := directory(t, c.record), holding(t, c.store...)
			before := revisionOf(t, store)
			_, err := Admit(t.Context(), keysOf(store), shared, dir)
			wantError(t, err, c.refusal)
			record, _ := os.ReadFile(filepath.Join(dir.Path(), "bulkhead.json"))
			if string(record) != c.record || revisionOf(t, store) != before {
				t.Errorf("the store or the record, now %s, was changed", record)
			}
		})
	}
}

func TestALostFolderIsRefusedBeforeItsPluginStarts(t *testing.T) {
	embedded := datadir.Backend{Use: "etcd", Store: "the embedded etcd"}
	for _, record := range []string{
		`{"format":1,"backend":"etcd","store":"the embedded etcd"}`,
		`{"format":2,"backend":"etcd","store":"the embedded etcd","local":true,"cluster":{"id":"a"}}`,
	} {
		path := directory(t, record).Path()
		folder := datadir.PluginFolder(path, "etcd")
		wantError(t, Described(path, embedded, true), folder+" is missing or empty")
		check(t, os.MkdirAll(filepath.Join(folder, "lost+found"), 0o700))
		wantError(t, Described(path, embedded, true), folder+" is missing or empty")
		check(t, os.Mkdir(filepath.Join(folder, "member"), 0o700))
		wantError(t, Described(path, embedded, true), "")
		wantError(t, Described(path, shared, false), "leads to etcd (external, 1)")
	}
	path := directory(t, `{"format":2,"backend":"etcd","store":"external","cluster":{"id":"a"}}`).Path()
	wantError(t, Described(path, embedded, true), "leads to etcd (the embedded etcd)")
	wantError(t, Described(path, datadir.Backend{Use: "memory", Store: "memory"}, false), "use is memory")
	wantError(t, Described(path, datadir.Backend{Use: "postgres"}, false), "")
}
