package atomicfile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAFileIsReplacedWholeOrNotAtAll(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "key")
	err := errors.Join(os.WriteFile(path, []byte("first"), 0o644), Write(path, []byte("second"), 0o600))
	if err != nil {
		t.Fatal(err)
	}
	failure := errors.New("the source broke off")
	err = WriteFunc(path, 0o644, func(file *os.File) error {
		_, _ = file.WriteString("half")
		return failure
	})
	if !errors.Is(err, failure) {
		t.Errorf("got %v, want the source's error", err)
	}
	if content, _ := os.ReadFile(path); string(content) != "second" {
		t.Errorf("the file holds %q", content)
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("got %v, %v; want mode 0600", info, err)
	}
	if entries, _ := os.ReadDir(folder); len(entries) != 1 {
		t.Errorf("the folder holds %v", entries)
	}
}
