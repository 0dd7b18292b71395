package calls

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
)

// callOverhead stands for the bytes of a message beyond its stated size.
const callOverhead = 64

// session is one stream to one process.
type session[Q Question, A Answer] struct {
	protocol *Protocol[Q, A]
	stream   grpc.ClientStream
	wake     chan struct{} // tells the writer to look again

	mu      sync.Mutex
	idle    sync.Cond // signals that sending became false
	lastID  uint64
	queued  []*pending[Q, A]
	cancels []uint64
	sent    map[uint64]*pending[Q, A] // until answered, even if abandoned
	sending bool                      // someone is in Send
	closed  bool                      // takes no more calls
}

type pending[Q Question, A Answer] struct {
	call     Call[Q]
	id       uint64
	deadline time.Time
	done     chan struct{}
	answer   A
	err      error
}

func openSession[Q Question, A Answer](conn *link.Conn, protocol *Protocol[Q, A]) (*session[Q, A], error) {
	ctx, cancel := context.WithCancel(context.Background())
	stream, err := conn.NewStream(ctx, link.BothWays, protocol.method)
	if err == nil {
		err = stream.RecvMsg(protocol.response(nil, false))
	}
	if err != nil {
		cancel()
		return nil, err
	}
	s := &session[Q, A]{
		protocol: protocol, stream: stream, wake: make(chan struct{}, 1), sent: map[uint64]*pending[Q, A]{},
	}
	s.idle.L = &s.mu
	conn.Hold()
	go s.write()
	go func() {
		defer conn.Release()
		defer cancel()
		s.read(conn)
	}()
	return s, nil
}

// do fails with errUnsent if the call never left this process.
func (s *session[Q, A]) do(ctx context.Context, call Call[Q]) (A, error) {
	p := &pending[Q, A]{call: call, done: make(chan struct{})}
	p.deadline, _ = ctx.Deadline()

	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return p.answer, errUnsent
	}
	s.lastID++
	p.id = s.lastID
	s.queued = append(s.queued, p)
	// When all earlier calls are answered, the server has read them, so Send can't block on flow
	// control. The caller can then send for itself without putting its deadline at risk.
	if !s.sending && len(s.sent) == 0 && len(s.queued) == 1 {
		s.sendLocked()
	}
	if !s.sending && (len(s.queued) > 0 || len(s.cancels) > 0 || s.closed) {
		s.wakeWriter()
	}
	s.mu.Unlock()

	select {
	case <-p.done:
		return p.answer, p.err
	case <-ctx.Done():
		return s.abandon(p, ctx.Err())
	}
}

func (s *session[Q, A]) abandon(p *pending[Q, A], cause error) (A, error) {
	var none A
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.Index(s.queued, p); i >= 0 {
		s.queued = slices.Delete(s.queued, i, i+1)
		return none, errUnsent
	}
	if s.sent[p.id] == nil {
		return p.answer, p.err
	}
	s.cancels = append(s.cancels, p.id)
	s.wakeWriter()
	return none, cause
}

func (s *session[Q, A]) wakeWriter() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}

// write sends what callers could not send themselves, and closes the client's side after the last
// answer: that tells a draining server that its process may end.
func (s *session[Q, A]) write() {
	for range s.wake {
		s.mu.Lock()
		for !s.sending && (len(s.queued) > 0 || len(s.cancels) > 0) {
			s.sendLocked()
		}
		finished := s.closed && !s.sending && len(s.sent) == 0
		s.mu.Unlock()
		if finished {
			_ = s.stream.CloseSend() // a broken stream shows in Recv
			return
		}
	}
}

// sendLocked sends one message from the head of the queue. It lets go of the lock meanwhile.
func (s *session[Q, A]) sendLocked() {
	messages := make([]Q, 0, len(s.queued))
	size := 0
	for _, p := range s.queued {
		if size >= link.BatchBytes {
			break
		}
		size += p.call.Size + callOverhead
		var timeout time.Duration
		if !p.deadline.IsZero() {
			timeout = max(time.Until(p.deadline), 1)
		}
		s.protocol.stamp(p.call.Message, p.id, timeout)
		messages = append(messages, p.call.Message)
		s.sent[p.id] = p
	}
	s.queued = slices.Delete(s.queued, 0, len(messages))
	cancels := s.cancels
	s.cancels = nil

	s.sending = true
	s.mu.Unlock()
	_ = s.stream.SendMsg(s.protocol.request(messages, cancels)) // a broken stream shows in Recv
	s.mu.Lock()
	s.sending = false
	s.idle.Signal()
}

func (s *session[Q, A]) read(conn *link.Conn) {
	for {
		response := s.protocol.response(nil, false)
		err := s.stream.RecvMsg(response)
		draining := response.GetDraining()
		if draining || err != nil {
			conn.Retire()
		}
		s.mu.Lock()
		for _, answer := range response.GetAnswers() {
			if p := s.sent[answer.GetId()]; p != nil {
				delete(s.sent, p.id)
				p.answer = answer
				close(p.done)
			}
		}
		if draining || err != nil {
			s.closeLocked()
		}
		if err != nil {
			s.failLocked(err)
		}
		if s.closed {
			s.wakeWriter()
		}
		s.mu.Unlock()
		if err != nil {
			return
		}
	}
}

// closeLocked turns away the calls that were not sent.
func (s *session[Q, A]) closeLocked() {
	s.closed = true
	for _, p := range s.queued {
		p.err = errUnsent
		close(p.done)
	}
	s.queued = nil
}

// failLocked ends the calls that were sent. It first waits out a Send in progress, which may still
// be reading messages that their callers are about to stamp again.
func (s *session[Q, A]) failLocked(err error) {
	for s.sending {
		s.idle.Wait()
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the plugin ended the stream")
	}
	for id, p := range s.sent {
		delete(s.sent, id)
		p.err = err
		close(p.done)
	}
}
