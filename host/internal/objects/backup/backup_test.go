package backup

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

var (
	sampleHeader = Header{
		Prefix: "/registry", Revision: 7, Taken: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC),
		Cluster: datadir.Cluster{ID: "c", Since: 9},
	}
	sampleEntries = []storecopy.Entry{
		{Key: "/registry/a", Value: []byte{}},
		{Key: "/registry/e\xff", Value: []byte("v\x00"), TTL: 258 * time.Second},
	}
)

// sampleFile is format 2 spelled out, so that a change to the writer and the reader alike fails.
var sampleFile = sealed("BULKHEAD-BACKUP\n\x00\x00\x00\x02\x00\x00\x00\x61" +
	`{"prefix":"/registry","revision":7,"taken":"2026-01-02T03:04:05Z","cluster":{"id":"c","since":9}}` +
	"\x00\x00\x00\x0b/registry/a\x00\x00\x00\x00\x00\x00\x00\x00" +
	"\x00\x00\x00\x0c/registry/e\xff\x00\x00\x01\x02\x00\x00\x00\x02v\x00" +
	"\x00\x00\x00\x00")

func sealed(body string) []byte {
	sum := sha256.Sum256([]byte(body))
	return append([]byte(body), sum[:]...)
}

func encode(t testing.TB, header Header, entries ...storecopy.Entry) []byte {
	var file bytes.Buffer
	err := Write(t.Context(), &file, header, func(_ context.Context, visit func(storecopy.Entry) error) (err error) {
		for _, entry := range entries {
			err = errors.Join(err, visit(entry))
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func decode(t testing.TB, file []byte) (Header, []storecopy.Entry, error) {
	verified, err := Verify(t.Context(), bytes.NewReader(file))
	if err != nil {
		return Header{}, nil, err
	}
	var entries []storecopy.Entry
	err = verified.Entries(t.Context(), func(entry storecopy.Entry) error {
		entries = append(entries, entry)
		return nil
	})
	if err != nil || int64(len(entries)) != verified.Keys {
		t.Fatalf("a verified file of %d keys gave %d: %v", verified.Keys, len(entries), err)
	}
	return verified.Header, entries, nil
}

func TestFormat(t *testing.T) {
	if written := encode(t, sampleHeader, sampleEntries...); !bytes.Equal(written, sampleFile) {
		t.Errorf("wrote %q, want %q", written, sampleFile)
	}
	header, entries, err := decode(t, sampleFile)
	if err != nil || header != sampleHeader || !reflect.DeepEqual(entries, sampleEntries) {
		t.Errorf("read %v, %v, %v", header, entries, err)
	}
}

func TestSecretsInTheClearAreCounted(t *testing.T) {
	verified, err := Verify(t.Context(), bytes.NewReader(encode(t, sampleHeader,
		storecopy.Entry{Key: "/registry/configmaps/default/a", Value: []byte("{}")},
		storecopy.Entry{Key: "/registry/secrets/default/a", Value: []byte("{}")},
		storecopy.Entry{Key: "/registry/secrets/default/b", Value: []byte("k8s:enc:aescbc:v1:key1:x")},
	)))
	if err != nil || verified.Exposed != 1 {
		t.Errorf("got %+v, %v", verified, err)
	}
}

func TestEveryTruncationAndFlippedBitIsRefused(t *testing.T) {
	for i := range sampleFile {
		if _, _, err := decode(t, sampleFile[:i]); err == nil {
			t.Errorf("the first %d bytes passed", i)
		}
		for bit := range 8 {
			flipped := slices.Clone(sampleFile)
			flipped[i] ^= 1 << bit
			if _, _, err := decode(t, flipped); err == nil {
				t.Errorf("bit %d of byte %d went unnoticed", bit, i)
			}
		}
	}
}

func refusedFiles(t testing.TB) map[string][]byte {
	return map[string][]byte{
		"not a Bulkhead backup":     []byte("listen: 127.0.0.1:6443\n"),
		"has format 3":              []byte(magic + "\x00\x00\x00\x03"),
		"truncated":                 sampleFile[:len(sampleFile)-1],
		"follows its checksum":      append(slices.Clone(sampleFile), '\n'),
		"beyond the format's limit": []byte(magic + "\x00\x00\x00\x01\xff\xff\xff\xff"),
		"header can't be read":      encode(t, Header{Prefix: "/registry", Revision: 1<<63 - 1}),
		"a key is out of place":     encode(t, sampleHeader, sampleEntries[0], sampleEntries[0]),
		"out of place":              encode(t, sampleHeader, storecopy.Entry{Key: "/registry2/a"}),
	}
}

func TestRefusalsSayWhy(t *testing.T) {
	for want, file := range refusedFiles(t) {
		if _, _, err := decode(t, file); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %q", err, want)
		}
	}
}

func FuzzVerify(f *testing.F) {
	f.Add(sampleFile)
	f.Add(encode(f, sampleHeader))
	for _, file := range refusedFiles(f) {
		f.Add(file)
	}
	f.Fuzz(func(t *testing.T, file []byte) {
		// With a fresh checksum, mutations get past that check too.
		for _, file := range [][]byte{file, sealed(string(file[:max(0, len(file)-sha256.Size)]))} {
			header, entries, err := decode(t, file)
			if err != nil {
				continue
			}
			if !bytes.Equal(file, sealed(string(file[:len(file)-sha256.Size]))) {
				t.Fatal("a wrong checksum passed")
			}
			header.Taken = sampleHeader.Taken // JSON reads some times that it can't write.
			_, again, err := decode(t, encode(t, header, entries...))
			if err != nil || !reflect.DeepEqual(again, entries) {
				t.Fatalf("%v came back as %v, %v", entries, again, err)
			}
		}
	})
}

func TestSaveIsPrivateAndAllOrNothing(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "cluster.backup")
	save := func(content []byte, failure error) error {
		_, err := Save(t.Context(), path, func(output *os.File) error {
			_, err := output.Write(content)
			return errors.Join(err, failure)
		}, noKey)
		return err
	}
	if err := errors.Join(save(encode(t, sampleHeader), nil), save(sampleFile, nil)); err != nil {
		t.Fatal(err)
	}
	if save(sampleFile[:100], nil) == nil || save(encode(t, sampleHeader), io.ErrClosedPipe) == nil {
		t.Error("a broken backup was saved")
	}
	content, _ := os.ReadFile(path)
	files, _ := os.ReadDir(folder)
	info, err := os.Stat(path)
	if err != nil || info.Mode().Perm() != 0o600 || !bytes.Equal(content, sampleFile) || len(files) != 1 {
		t.Errorf("the folder holds %v, and the file (%v, %v) %q", files, info, err, content)
	}

	if err := os.WriteFile(path, []byte("listen: :6443\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := save(sampleFile, nil); err == nil || !strings.Contains(err.Error(), "is not a backup") {
		t.Errorf("saving over a config gave %v", err)
	}
}
