package audit

import (
	"bytes"
	"fmt"
	"maps"
	"sync"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/apiserver/pkg/audit"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// Log writes one line of JSON for each event. It lasts through reloads, so that a request which
// began before one ends in the file that is in use by then.
type Log struct {
	encoder runtime.Encoder
	losses  losses

	mutex    sync.Mutex
	settings config.Audit
	// out is nil while there is no policy.
	out output
}

// output is where lines go. Its calls never overlap, and it tells losses the fate of each line.
type output interface {
	// fits reports whether a line is within the size that the settings allow.
	fits(line []byte) bool
	send(line []byte)
	close() error
}

// NewLog returns a Log that drops events until Use.
func NewLog(logger hclog.Logger) *Log {
	return &Log{losses: losses{logger: logger}, encoder: audit.Codecs.LegacyCodec(auditv1.SchemeGroupVersion)}
}

// Probe makes sure that events, if the settings call for any, could be written. It leaves nothing behind.
func Probe(settings config.Audit) error {
	if settings.PolicyFile == "" {
		return nil
	}
	check := probe
	if isStream(settings.Path) {
		check = probeStream
	}
	if err := check(settings.Path); err != nil {
		return fmt.Errorf("audit log %s: %w", settings.Path, err)
	}
	return nil
}

// Use sends later events where settings say. A file is opened afresh even if they have not
// changed, for the sake of a program that has renamed it.
func (l *Log) Use(settings config.Audit) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	active, streams := settings.PolicyFile != "", isStream(settings.Path)
	_, streamed := l.out.(*stream)
	if active && streams && streamed && settings.Path == l.settings.Path {
		return
	}
	l.closeOutput()
	if active && !streams {
		if err := create(settings.Path); err != nil {
			l.losses.logger.Error("cannot create the audit log", "error", err)
		}
	}
	report := func(err error) { l.losses.note(settings.Path, err) }
	switch {
	case !active:
		l.out = nil
	case streams:
		l.out = newStream(settings.Path, report)
	case streamed || settings != l.settings: // Each of lumberjack's loggers keeps a goroutine for good.
		l.out = newRotatedFile(settings, report)
	}
	l.settings = settings
}

// Close lets go of the output.
func (l *Log) Close() {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.closeOutput()
}

func (l *Log) closeOutput() {
	if l.out == nil {
		return
	}
	if err := l.out.close(); err != nil {
		l.losses.logger.Error("cannot close the audit log", "error", err)
	}
}

// Lost counts the events that could not be written.
func (l *Log) Lost() uint64 { return l.losses.total.Load() }

// ProcessEvents implements audit.Sink. Requests go on when the log can't be written: a full disk
// must not lock out those who would repair it.
func (l *Log) ProcessEvents(events ...*auditapi.Event) bool {
	for _, event := range events {
		shown := *event
		shown.ResponseStatus = shownStatus(event)
		l.record(&shown)
	}
	return true
}

// record drops a body sooner than the event. It may change event, but not what that points to.
func (l *Log) record(event *auditapi.Event) {
	line, err := l.encode(event)
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.out == nil {
		return
	}
	// A response has no bound on its size.
	if event.ResponseObject != nil && (err != nil || !l.out.fits(line)) {
		event.ResponseObject = nil
		line, err = l.encode(truncated(event))
	}
	if err != nil {
		event.RequestObject = nil
		line, err = l.encode(truncated(event))
	}
	if err != nil {
		l.losses.note(l.settings.Path, err)
		return
	}
	l.out.send(line)
}

func (l *Log) encode(event *auditapi.Event) ([]byte, error) {
	line, err := runtime.Encode(l.encoder, event)
	if !utf8.Valid(line) { // A patch is copied as it came, and strict readers would skip its line.
		line = bytes.ToValidUTF8(line, []byte(string(utf8.RuneError)))
	}
	return line, err
}

func truncated(event *auditapi.Event) *auditapi.Event {
	annotations := map[string]string{truncatedKey: "true"}
	maps.Copy(annotations, event.Annotations)
	event.Annotations = annotations
	return event
}
