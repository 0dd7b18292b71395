package audit

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

const megabyte = 1 << 20

// rotatedFile is the output to a regular file, which is set aside when it is full.
type rotatedFile struct {
	file   *lumberjack.Logger
	report func(error)
}

func newRotatedFile(settings config.Audit, report func(error)) rotatedFile {
	file := &lumberjack.Logger{
		Filename: settings.Path, MaxSize: settings.MaxSizeMB, MaxBackups: settings.MaxBackups,
		MaxAge: int(settings.MaxAge / (24 * time.Hour)), Compress: settings.Compress,
	}
	if file.MaxSize == 0 {
		file.MaxSize = math.MaxInt32 // To lumberjack, zero means 100.
	}
	return rotatedFile{file, report}
}

func (f rotatedFile) fits(line []byte) bool { return len(line)/megabyte < f.file.MaxSize }

// send lets a line that no file could hold overfill one. Otherwise padding would hide a request.
func (f rotatedFile) send(line []byte) {
	if !f.fits(line) {
		defer func(usual int) { f.file.MaxSize = usual }(f.file.MaxSize)
		f.file.MaxSize += len(line) / megabyte
	}
	_, err := f.file.Write(line)
	f.report(err)
}

func (f rotatedFile) close() error { return f.file.Close() }

func probe(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		return file.Close()
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	// The nearest folder that exists must take a new entry.
	folder := filepath.Dir(path)
	for isMissing(folder) {
		folder = filepath.Dir(folder)
	}
	// But create follows a link, and makes no folder for what that leads to.
	for target, err := os.Readlink(path); err == nil; target, err = os.Readlink(path) {
		if path = target; !filepath.IsAbs(target) {
			path = folder + "/" + target // Join would be wrong about ".." after a linked folder.
		}
		folder, _ = filepath.Split(path)
	}
	if file, err = os.CreateTemp(folder, ".audit-probe-"); err != nil {
		return err
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// create makes the file and its folders private, which lumberjack would not.
func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}
