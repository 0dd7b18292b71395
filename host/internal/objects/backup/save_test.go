package backup

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// spelled returns a file of any format, from its header's further fields and its keys and values in turn.
func spelled(format uint32, more string, entries ...string) []byte {
	field := func(to []byte, text string) []byte {
		return append(binary.BigEndian.AppendUint32(to, uint32(len(text))), text...)
	}
	file := field(binary.BigEndian.AppendUint32([]byte(magic), format), `{"prefix":"/registry","revision":7`+more+`}`)
	for entry := range slices.Chunk(entries, 2) {
		file = field(append(field(file, entry[0]), 0, 0, 0, 0), entry[1])
	}
	return sealed(string(append(file, 0, 0, 0, 0)))
}

func saveBytes(t *testing.T, path string, content []byte) error {
	_, err := Save(t.Context(), path, func(output *os.File) error {
		_, err := output.Write(content)
		return err
	}, noKey)
	return err
}

func TestABackupReplacesOnlyOneOfItsOwnCluster(t *testing.T) {
	const namespace, identity = "/registry/namespaces/kube-system", "/registry/bulkhead/cluster"
	uid := func(id string) string { return `{"metadata":{"uid":"` + id + `"}}` }
	foreign := spelled(1, "", namespace, uid("other"))
	for name, c := range map[string]struct {
		old     []byte
		refusal string
	}{
		"an older copy":          {spelled(2, `,"cluster":{"id":"c"},"later":[1]`), ""},
		"another cluster":        {spelled(2, `,"cluster":{"id":"other"}`), "backup of cluster other, and this is cluster c"},
		"format 1":               {spelled(1, "", namespace, uid("c")), ""},
		"format 1, of another":   {foreign, "backup of cluster other"},
		"the same, but damaged":  {foreign[:len(foreign)-9], "backup of cluster other"},
		"format 1 with identity": {spelled(1, "", identity, `{"format":1,"id":"c"}`, namespace, uid("other")), ""},
		"a newer format":         {spelled(3, ""), "may be of another cluster"},
	} {
		path := filepath.Join(t.TempDir(), "nightly")
		if err := os.WriteFile(path, c.old, 0o600); err != nil {
			t.Fatal(err)
		}
		err, want := saveBytes(t, path, sampleFile), sampleFile
		if c.refusal != "" {
			want = c.old
		}
		if (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%s: error %v, want %q", name, err, c.refusal)
		}
		if content, _ := os.ReadFile(path); !bytes.Equal(content, want) {
			t.Errorf("%s: the file holds %q", name, content)
		}
	}
}

func TestAStoresOwnKeysAreNotRestored(t *testing.T) {
	_, entries, err := decode(t, spelled(1, "",
		"/registry/bulkhead/cluster", `{"format":1,"id":"c"}`, "/registry/bulkhead/cluster/c", "", "/registry/z", ""))
	if err != nil || len(entries) != 1 || entries[0].Key != "/registry/z" {
		t.Errorf("got %v, %v", entries, err)
	}
}

func TestABackupRemovesWhatKilledOnesLeftAndNothingElse(t *testing.T) {
	folder := t.TempDir()
	kept := map[string][]byte{
		".whole-1798675200000000000": sampleFile, ".notes1798675200000000000": []byte("text"), "cut": sampleFile[:140],
	}
	left := map[string][]byte{
		partialPrefix + "1": nil, partialPrefix + "2": sampleFile, ".monday5577006791947779410": sampleFile[:140],
	}
	for _, files := range []map[string][]byte{kept, left} {
		for name, content := range files {
			if err := os.WriteFile(filepath.Join(folder, name), content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	// The inner backup finds the outer one at work.
	_, err := Save(t.Context(), filepath.Join(folder, "outer"), func(output *os.File) error {
		if _, err := output.Write(sampleFile); err != nil {
			return err
		}
		return saveBytes(t, filepath.Join(folder, "inner"), sampleFile)
	}, noKey)
	if err != nil {
		t.Fatal(err)
	}
	kept["outer"], kept["inner"] = nil, nil
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if _, wanted := kept[entry.Name()]; !wanted {
			t.Errorf("%s was left", entry.Name())
		}
		delete(kept, entry.Name())
	}
	for name := range kept {
		t.Errorf("%s was removed", name)
	}
}

func noKey(*Backup) error { return nil }
