package supervisor

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/go-hclog"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

const (
	// maxLineBytes is where a line with no end is broken.
	maxLineBytes = 256 << 10
	// maxLastWords keeps a process's last words fit for an error message.
	maxLastWords = 300
)

// logWriter puts a plugin's output in the host's log, a line at a time. An hclog JSON line keeps
// its level and fields. Any other is information, or an error once the Go runtime is crashing.
type logWriter struct {
	logger hclog.Logger

	mu       sync.Mutex
	partial  []byte
	crashing bool
	last     string
}

func newLogWriter(logger hclog.Logger) *logWriter { return &logWriter{logger: logger} }

func (w *logWriter) Write(data []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for piece := range bytes.Lines(data) {
		w.partial = append(w.partial, piece...)
		if piece[len(piece)-1] == '\n' || len(w.partial) >= maxLineBytes {
			w.emit()
		}
	}
	return len(data), nil
}

func (w *logWriter) flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.emit()
}

// lastWords returns the first line of a crash, or else the final line if that was plain text or an
// error.
func (w *logWriter) lastWords() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.last) > maxLastWords {
		return strings.ToValidUTF8(w.last[:maxLastWords], "") + "..."
	}
	return w.last
}

func (w *logWriter) emit() {
	line := strings.TrimRight(string(w.partial), "\r\n")
	w.partial = w.partial[:0]
	if strings.TrimSpace(line) == "" {
		return
	}
	level, message, fields, structured := parseEntry(line)
	switch {
	case w.crashing && !structured:
		level = hclog.Error
	case w.crashing:
	case strings.HasPrefix(line, "panic: ") || strings.HasPrefix(line, "fatal error: "):
		level, w.crashing, w.last = hclog.Error, true, line
	case !structured || level == hclog.Error:
		w.last = message
	default:
		w.last = ""
	}
	logger := w.logger
	if module, ok := fields["@module"].(string); ok {
		logger = logger.Named(module)
	}
	var pairs []any
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !strings.HasPrefix(key, "@") {
			pairs = append(pairs, key, fields[key])
		}
	}
	logger.Log(level, message, pairs...)
}

func parseEntry(line string) (level hclog.Level, message string, fields map[string]any, structured bool) {
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber() // revisions must not turn into floats
	if decoder.Decode(&fields) == nil {
		name, _ := fields["@level"].(string)
		message, ok := fields["@message"].(string)
		if level := hclog.LevelFromString(name); ok && level >= hclog.Trace && level <= hclog.Error {
			return level, message, fields, true
		}
	}
	return hclog.Info, line, nil, false
}

// SetLogLevel tells the running plugins which lines to log. Later ones ask the supervisor's logger.
func (s *Supervisor) SetLogLevel(ctx context.Context, level hclog.Level) {
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	var calls sync.WaitGroup
	for _, slot := range s.allSlots() {
		if _, process := slot.snapshot(); process != nil {
			calls.Go(func() {
				request := &bulkheadv1.SetLogLevelRequest{Level: level.String()}
				if _, err := process.lifecycle.SetLogLevel(ctx, request); err != nil {
					slot.logger.Warn("the plugin keeps its old log level", "error", err)
				}
			})
		}
	}
	calls.Wait()
}
