package audit

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	// patience is how long a request waits for a stream's reader to take its event.
	patience = time.Second
	// These bound what waits in memory for a reader that is behind.
	maxWaitingLines, maxWaitingBytes = 16 << 10, 32 * megabyte

	readerPoll = 100 * time.Millisecond
)

var errBehind = errors.New("its reader has stopped, or is too far behind")

// standardStream returns the process's own output that path leads to, or nil. Opening /dev/stdout anew
// fails if that is a socket, and rotating it would rename the link.
func standardStream(path string) *os.File {
	if path == config.StandardOutput {
		return os.Stdout
	}
	if info, err := os.Stat(path); err == nil {
		for _, own := range []*os.File{os.Stdout, os.Stderr} {
			if ownInfo, err := own.Stat(); err == nil && os.SameFile(info, ownInfo) {
				return own
			}
		}
	}
	return nil
}

// isStream reports whether path is written as it is, and never made or rotated.
func isStream(path string) bool {
	info, err := os.Stat(path)
	return standardStream(path) != nil || err == nil && info.Mode()&(fs.ModeNamedPipe|fs.ModeCharDevice) != 0
}

// probeStream does not open a pipe, whose reader would take the close for the end.
func probeStream(path string) error {
	if standardStream(path) != nil {
		return nil
	}
	return unix.Access(path, unix.W_OK)
}

// stream is the output to a pipe or a terminal. Its reader can stall, and must not stall the server: an
// event is written before its request goes on while the reader keeps up, and waits in memory while not.
type stream struct {
	path   string
	report func(error)
	lines  chan waitingLine
	// waiting counts the bytes that are not written yet.
	waiting atomic.Int64
	ctx     context.Context
	stop    context.CancelFunc

	// Only run uses these.
	file    *os.File
	release func() bool
}

type waitingLine struct {
	text    []byte
	written chan struct{}
}

func newStream(path string, report func(error)) *stream {
	s := &stream{path: path, report: report, lines: make(chan waitingLine, maxWaitingLines)}
	s.ctx, s.stop = context.WithCancel(context.Background())
	go s.run()
	return s
}

func (s *stream) fits([]byte) bool { return true }

func (s *stream) send(text []byte) {
	ahead := s.waiting.Load()
	if s.ctx.Err() != nil || ahead > maxWaitingBytes || len(s.lines) == cap(s.lines) {
		s.report(errBehind)
		return
	}
	line := waitingLine{text, make(chan struct{})}
	s.waiting.Add(int64(len(text)))
	s.lines <- line
	if ahead == 0 {
		select {
		case <-line.written:
		case <-time.After(patience):
		}
	}
}

// close gives the reader a last chance, and counts what it has not taken as lost.
func (s *stream) close() error {
	grace, cancel := context.WithTimeout(s.ctx, patience)
	defer cancel()
	for s.waiting.Load() > 0 && grace.Err() == nil {
		retry.Sleep(grace, readerPoll)
	}
	s.stop()
	for {
		select {
		case <-s.lines:
			s.report(errBehind)
		default:
			return nil
		}
	}
}

func (s *stream) run() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case line := <-s.lines:
			err := s.write(line.text)
			for s.awaitsReader(err) && retry.Sleep(s.ctx, readerPoll) {
				err = s.write(line.text)
			}
			s.report(err)
			s.waiting.Add(-int64(len(line.text)))
			close(line.written)
		}
	}
}

// awaitsReader reports whether err only says that a named pipe has no reader at present.
func (s *stream) awaitsReader(err error) bool {
	return (errors.Is(err, syscall.ENXIO) || errors.Is(err, syscall.EPIPE)) && standardStream(s.path) == nil
}

func (s *stream) write(text []byte) error {
	if s.file == nil {
		file, err := s.open()
		if err != nil {
			return err
		}
		// Closing also ends a write that is stuck.
		s.file, s.release = file, context.AfterFunc(s.ctx, func() { _ = file.Close() })
	}
	_, err := s.file.Write(text)
	if err != nil {
		s.release()
		_ = s.file.Close() // The write's error says more.
		s.file = nil
	}
	return err
}

func (s *stream) open() (*os.File, error) {
	own := standardStream(s.path)
	if own == nil {
		return os.OpenFile(s.path, os.O_WRONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	}
	// Go ends the process when a write to descriptor 1 or 2 finds no reader, but not so for a copy.
	descriptor, err := unix.FcntlInt(own.Fd(), unix.F_DUPFD_CLOEXEC, 3)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(descriptor), s.path), nil
}
