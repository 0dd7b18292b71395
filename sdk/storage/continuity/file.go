package continuity

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/hashicorp/go-hclog"
)

const (
	filePrefix = "history-"
	// format rises whenever an older plugin would misread the file.
	format = 1
	// reopenInterval bounds how long writes go to a file that someone has removed or replaced.
	reopenInterval = time.Second
)

// record is a file's first line, after its checksum and a space. What follows is left from longer ones.
type record struct {
	Format int `json:"format"`
	Point
}

// file is overwritten in place and never synced. The kernel keeps it when the process dies. A power cut
// can leave an older point, or none, and either is true of the store: the cost is a rewind unnoticed, if
// one comes at that very time. For the same reason a file that can't be written fails no call.
type file struct {
	path   string
	logger hclog.Logger

	open     *os.File
	openedAt time.Time
	failing  bool
}

func newFile(folder, store string, logger hclog.Logger) *file {
	sum := sha256.Sum256([]byte(store))
	return &file{path: filepath.Join(folder, fmt.Sprintf("%s%x", filePrefix, sum[:8])), logger: logger}
}

func encode(point Point) []byte {
	text, _ := json.Marshal(record{Format: format, Point: point}) // Numbers and bytes can't fail.
	return fmt.Appendf(nil, "%08x %s\n", crc32.ChecksumIEEE(text), text)
}

func decode(content []byte) (Point, error) {
	line, _, _ := bytes.Cut(content, []byte("\n"))
	sum, text, _ := bytes.Cut(line, []byte(" "))
	var kept record
	if string(sum) != fmt.Sprintf("%08x", crc32.ChecksumIEEE(text)) || json.Unmarshal(text, &kept) != nil {
		return Point{}, errors.New("it is damaged")
	}
	if kept.Format != format {
		return Point{}, fmt.Errorf("it has format %d, and this plugin reads only %d", kept.Format, format)
	}
	return kept.Point, nil
}

func (f *file) read() Point {
	var err error
	// During a reload the old process may be in the middle of a write.
	for range 3 {
		var content []byte
		content, err = os.ReadFile(f.path)
		if errors.Is(err, fs.ErrNotExist) || err == nil && len(content) == 0 {
			return Point{}
		}
		if err != nil {
			break
		}
		var point Point
		if point, err = decode(content); err == nil {
			return point
		}
	}
	f.logger.Warn("ignoring the note of the store's newest revision", "path", f.path, "cause", err)
	return Point{}
}

func (f *file) write(line []byte, now time.Time) {
	var err error
	if now.Sub(f.openedAt) >= reopenInterval {
		f.close()
		f.openedAt = now
		f.open, err = os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE, 0o600)
	} else if f.open == nil {
		return
	}
	if err == nil {
		_, err = f.open.WriteAt(line, 0)
	}
	if err != nil && !f.failing {
		f.logger.Warn("cannot note the store's newest revision, so a rewind during a restart may go unnoticed",
			"cause", err)
	}
	f.failing = err != nil
}

func (f *file) close() {
	if f.open != nil {
		_ = f.open.Close() // Nothing depends on the last write.
		f.open = nil
	}
}
