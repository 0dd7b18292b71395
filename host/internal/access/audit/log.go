package audit

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"gopkg.in/natefinch/lumberjack.v2"
	"k8s.io/apimachinery/pkg/runtime"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/audit"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// Log writes one line of JSON for each event. It lasts through reloads, so that a request which
// began before one ends in the file that is in use by then.
type Log struct {
	logger  hclog.Logger
	encoder runtime.Encoder

	mutex    sync.Mutex
	settings config.Audit
	out      io.Writer
	// lost counts the events since writing began to fail.
	lost int
}

// NewLog returns a Log that drops events until Use.
func NewLog(logger hclog.Logger) *Log {
	return &Log{logger: logger, encoder: audit.Codecs.LegacyCodec(auditv1.SchemeGroupVersion), out: io.Discard}
}

// Probe makes sure that events, if the settings call for any, could be written. It leaves nothing behind.
func Probe(settings config.Audit) error {
	if settings.PolicyFile == "" || settings.Path == config.StandardOutput {
		return nil
	}
	if err := probe(settings.Path); err != nil {
		return fmt.Errorf("audit log %s: %w", settings.Path, err)
	}
	return nil
}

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

// Use sends later events where settings say. The file is opened afresh even if they have not
// changed, for the sake of a program that has renamed it.
func (l *Log) Use(settings config.Audit) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.closeFile()
	if settings.PolicyFile != "" && settings.Path != config.StandardOutput {
		if err := create(settings.Path); err != nil {
			l.logger.Error("cannot create the audit log", "error", err)
		}
	}
	if settings == l.settings {
		return
	}
	l.settings = settings
	switch {
	case settings.PolicyFile == "":
		l.out = io.Discard
	case settings.Path == config.StandardOutput:
		l.out = os.Stdout
	default:
		file := &lumberjack.Logger{
			Filename: settings.Path, MaxSize: settings.MaxSizeMB, MaxBackups: settings.MaxBackups,
			MaxAge: int(settings.MaxAge / (24 * time.Hour)), Compress: settings.Compress,
		}
		if file.MaxSize == 0 {
			file.MaxSize = math.MaxInt32 // To lumberjack, zero means 100.
		}
		l.out = file
	}
}

// Close lets go of the file until the next event.
func (l *Log) Close() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.closeFile()
}

func (l *Log) closeFile() {
	if file, ok := l.out.(*lumberjack.Logger); ok {
		if err := file.Close(); err != nil {
			l.logger.Error("cannot close the audit log", "error", err)
		}
	}
}

// ProcessEvents implements audit.Sink. Requests go on when the log can't be written: a full disk
// must not lock out those who would repair it.
func (l *Log) ProcessEvents(events ...*auditapi.Event) bool {
	for _, event := range events {
		line, err := runtime.Encode(l.encoder, event)
		if err != nil {
			l.logger.Error("cannot encode an audit event", "auditID", event.AuditID, "error", err)
			continue
		}
		l.write(line)
	}
	return true
}

func (l *Log) write(line []byte) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	_, err := l.out.Write(line)
	switch {
	case err != nil:
		if l.lost++; l.lost == 1 {
			l.logger.Error("cannot write the audit log; events are being lost", "file", l.settings.Path, "error", err)
		}
	case l.lost > 0:
		l.logger.Warn("writing the audit log again", "lost", l.lost)
		l.lost = 0
	}
}
