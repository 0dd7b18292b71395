package disk

import (
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

func TestMain(m *testing.M) {
	Isolate()
	os.Exit(m.Run())
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestACutKeepsOnlyWhatWasSynced(t *testing.T) {
	for loss, want := range map[Loss]map[string]string{
		Everything: {"kept/edited": "old", "kept/removed": "old", "kept/moved": "old", "a/b/whole": "new"},
		Contents:   {"kept/edited": "old", "kept/renamed": "old", "a/b/whole": "new", "kept/unnamed": "new", "kept/unsynced": "", "lost/whole": "new"},
	} {
		d := Mount(t)
		at := func(path string) string { return filepath.Join(d.Dir, path) }
		whole := func(path, text string) error { return atomicfile.Write(at(path), []byte(text), 0o600) }
		plain := func(path string) error { return os.WriteFile(at(path), []byte("new"), 0o600) }
		must(t, atomicfile.MkdirAll(at("kept"), 0o700), whole("kept/edited", "old"), whole("kept/removed", "old"), whole("kept/moved", "old"))
		must(t, atomicfile.MkdirAll(at("a/b"), 0o700), whole("a/b/whole", "new"))
		must(t, os.Mkdir(at("lost"), 0o700), whole("lost/whole", "new"))
		must(t, plain("kept/edited"), os.Remove(at("kept/removed")), os.Rename(at("kept/moved"), at("kept/renamed")))
		must(t, plain("kept/unsynced"), plain("kept/unnamed"))
		file, err := os.Open(at("kept/unnamed"))
		must(t, err, file.Sync(), file.Close())

		must(t, d.Cut(loss))
		got := map[string]string{}
		must(t, fs.WalkDir(os.DirFS(d.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(at(path))
			got[path] = string(text)
			return err
		}))
		if !maps.Equal(got, want) {
			t.Errorf("loss %d left %v, want %v", loss, got, want)
		}
	}
}

func TestContentEqualsASlice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var got content
	var want []byte
	resize := func(size int) { want = append(want[:min(size, len(want))], make([]byte, max(0, size-len(want)))...) }
	for step := range 2000 {
		before, wantBefore := got.clone(), bytes.Clone(want)
		offset, data := random.IntN(4*pageBytes), bytes.Repeat([]byte{byte(step)}, 1+random.IntN(2*pageBytes))
		if step%4 == 0 {
			got.resize(int64(offset))
			resize(offset)
		} else {
			got.write(data, int64(offset))
			resize(max(len(want), offset+len(data)))
			copy(want[offset:], data)
		}
		from := random.IntN(len(want) + 1)
		if !bytes.Equal(got.read(make([]byte, 8*pageBytes), int64(from)), want[from:]) || !bytes.Equal(Entry{content: before}.Bytes(), wantBefore) {
			t.Fatalf("step %d differs", step)
		}
	}
}
