package flowstage

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"net/http"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/hostside"
)

const (
	// readerTimeout is how long a response may keep its seat while it waits for its client. It
	// covers all the writes together, or a client could keep the seat by reading a trickle.
	readerTimeout = 2 * time.Second
	// bufferedBytes is what net/http takes from a handler without waiting for the client.
	bufferedBytes = 2048
)

// seat is the response of an admitted request. It ends the ticket early when the request has
// stopped costing the server anything. The request itself goes on.
type seat struct {
	http.ResponseWriter
	ticket *hostside.Ticket
	// outer is the seat of the same long-running request in an earlier stage.
	outer *seat
	// measured, if set, is told the size of a successful response before compression.
	measured func(bytes int64)

	longRunning, endsOnFlush bool
	finished, failed         bool
	written                  int64
	tail                     [4]byte
	timeout                  time.Duration
	stalled                  *time.Timer
}

type seatKey struct{}

func withSeat(ctx context.Context, s *seat) context.Context {
	s.outer, _ = ctx.Value(seatKey{}).(*seat)
	return context.WithValue(ctx, seatKey{}, s)
}

// Starting keeps a long-running request's seats until started is called, or the request ends.
// Without it they go back when the response is first flushed. Both calls belong to the goroutine
// that writes the response.
func Starting(ctx context.Context) (started func()) {
	innermost, _ := ctx.Value(seatKey{}).(*seat)
	for s := innermost; s != nil; s = s.outer {
		s.endsOnFlush = false
	}
	return func() {
		for s := innermost; s != nil; s = s.outer {
			s.finish()
		}
	}
}

func (s *seat) finish() {
	if s.finished {
		return
	}
	s.finished = true
	s.ticket.End()
	if s.measured == nil || s.failed {
		return
	}
	size := s.written
	// A gzip stream ends with the length of what it holds. A watch's stream has not ended.
	if s.Header().Get("Content-Encoding") == "gzip" {
		if s.longRunning {
			return
		}
		size = int64(binary.LittleEndian.Uint32(s.tail[:]))
	}
	s.measured(size)
}

func (s *seat) WriteHeader(code int) {
	s.failed = s.failed || code != http.StatusOK
	s.ResponseWriter.WriteHeader(code)
}

func (s *seat) Write(data []byte) (int, error) {
	if s.finished {
		return s.ResponseWriter.Write(data)
	}
	s.written += int64(len(data))
	last := data[max(0, len(data)-len(s.tail)):]
	copy(s.tail[copy(s.tail[:], s.tail[len(last):]):], last)
	if s.written > bufferedBytes {
		defer s.stopWaiting(s.awaitClient())
	}
	n, err := s.ResponseWriter.Write(data)
	s.failed = s.failed || err != nil
	return n, err
}

func (s *seat) awaitClient() time.Time {
	if s.stalled == nil {
		s.stalled = time.AfterFunc(s.timeout, s.ticket.End)
	} else {
		s.stalled.Reset(s.timeout)
	}
	return time.Now()
}

func (s *seat) stopWaiting(since time.Time) {
	s.stalled.Stop()
	if s.timeout -= time.Since(since); s.timeout <= 0 {
		s.ticket.End()
	}
}

// Flush has no way to report an error; the next Write does.
func (s *seat) Flush() { _ = s.FlushError() }

func (s *seat) FlushError() error {
	if s.endsOnFlush {
		s.abandon()
	}
	if !s.finished {
		defer s.stopWaiting(s.awaitClient())
	}
	return http.NewResponseController(s.ResponseWriter).Flush()
}

// Hijack gives the seat back, since nothing would show that the client had stopped reading.
func (s *seat) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	s.abandon()
	return http.NewResponseController(s.ResponseWriter).Hijack()
}

// abandon finishes without a measurement.
func (s *seat) abandon() {
	s.measured = nil
	s.finish()
}

func (s *seat) Unwrap() http.ResponseWriter { return s.ResponseWriter }
