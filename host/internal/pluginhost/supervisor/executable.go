package supervisor

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// executable holds on to a plugin's file, so that a restart runs what was accepted even when an
// upgrade has since removed it or put another at its path.
type executable struct {
	// path is where it was found, and the process's argv[0].
	path   string
	sha256 string
	file   *os.File
	opened fs.FileInfo
	// launchPath is private, leads to file, and ends in the plugin's own name for ps to show.
	launchPath string
	dir        *socketDir
	sheltered  bool
}

func openExecutable(path, checksum string, dir *socketDir) (*executable, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	e := &executable{path: path, sha256: strings.TrimSpace(checksum), file: file, dir: dir}
	if err := e.hold(); err != nil {
		e.close()
		return nil, fmt.Errorf("cannot keep hold of %s: %w", path, err)
	}
	return e, nil
}

func (e *executable) hold() (err error) {
	if e.opened, err = e.file.Stat(); err != nil {
		return err
	}
	e.launchPath = filepath.Join(e.dir.path, "executable"+rand.Text(), filepath.Base(e.path))
	return e.dir.add(e.launchPath, e.link)
}

// verify comes before every launch, and reads the very file that will run.
func (e *executable) verify(logger hclog.Logger) error {
	if e.sha256 == "" {
		if e.overwritten() {
			logger.Warn("the plugin's file was modified in place, and runs as it is now", "path", e.path)
		}
		return nil
	}
	hash := sha256.New()
	if err := e.copyTo(hash); err != nil {
		return fmt.Errorf("cannot read %s: %w", e.path, err)
	}
	if actual := hex.EncodeToString(hash.Sum(nil)); !strings.EqualFold(actual, e.sha256) {
		return fmt.Errorf("%s has sha256 %s, but the settings require %s", e.path, actual, e.sha256)
	}
	return nil
}

// shelter swaps the file for a private copy. The kernel refuses writes to a file while it runs, but
// during a back-off a plain cp would change it under us. A healthy plugin never pays for the copy.
func (e *executable) shelter() error {
	if e.sheltered || e.overwritten() {
		return nil
	}
	private, err := e.privateCopy()
	if err != nil {
		return err
	}
	closeAll(e.file)
	e.file, e.sheltered = private, true
	return nil
}

func (e *executable) overwritten() bool {
	now, err := e.file.Stat()
	return !e.sheltered && err == nil && (now.Size() != e.opened.Size() || !now.ModTime().Equal(e.opened.ModTime()))
}

func (e *executable) copyTo(destination io.Writer) error {
	info, err := e.file.Stat()
	if err == nil {
		_, err = io.Copy(destination, io.NewSectionReader(e.file, 0, info.Size()))
	}
	return err
}

func (e *executable) close() {
	if e.launchPath != "" {
		e.dir.remove(e.launchPath)
		_ = os.RemoveAll(filepath.Dir(e.launchPath))
	}
	closeAll(e.file)
}
