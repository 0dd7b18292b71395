package calls

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
)

// maxIdleWorkers bounds the goroutines kept between calls, whose grown stacks are worth reusing.
const maxIdleWorkers = 64

// Handler runs one call. It returns the answer, with the call's id in it, and roughly its size.
type Handler[Q Question, A Answer] func(ctx context.Context, call Q) (answer A, size int)

type server[Q Question, A Answer] struct {
	protocol *Protocol[Q, A]
	stream   grpc.ServerStream
	handle   Handler[Q, A]
	jobs     chan job[Q]
	idle     atomic.Int32
	workers  sync.WaitGroup

	mu       sync.Mutex
	running  map[uint64]context.CancelFunc
	answers  []A
	sizes    []int
	announce bool // the client has yet to be told of the drain
	sending  bool
}

type job[Q Question] struct {
	ctx  context.Context
	call Q
}

// Serve answers a stream's calls, concurrently, until the client closes its side or goes away.
func (p *Protocol[Q, A]) Serve(stream grpc.ServerStream, draining <-chan struct{}, handle Handler[Q, A]) error {
	if err := stream.SendMsg(p.response(nil, false)); err != nil {
		return err
	}
	s := &server[Q, A]{
		protocol: p, stream: stream, handle: handle, jobs: make(chan job[Q]), running: map[uint64]context.CancelFunc{},
	}
	ended := make(chan struct{})
	s.workers.Go(func() {
		select {
		case <-ended:
		case <-draining:
			s.mu.Lock()
			defer s.mu.Unlock()
			s.announce = true
			s.flushLocked()
		}
	})
	err := s.read()
	close(ended)
	close(s.jobs)
	s.workers.Wait()
	return err
}

func (s *server[Q, A]) read() error {
	for {
		request := s.protocol.request(nil, nil)
		err := s.stream.RecvMsg(request)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		for _, call := range request.GetCalls() {
			s.start(call)
		}
		for _, id := range request.GetCancel() {
			s.mu.Lock()
			cancel := s.running[id]
			s.mu.Unlock()
			if cancel != nil {
				cancel()
			}
		}
	}
}

func (s *server[Q, A]) start(call Q) {
	ctx, cancel := withTimeout(s.stream.Context(), time.Duration(call.GetTimeoutNanos()))
	s.mu.Lock()
	s.running[call.GetId()] = cancel
	s.mu.Unlock()
	next := job[Q]{ctx, call}
	select {
	case s.jobs <- next:
	default:
		s.workers.Go(func() { s.work(next) })
	}
}

func withTimeout(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	if timeout > 0 {
		return context.WithTimeout(ctx, timeout)
	}
	return context.WithCancel(ctx)
}

func (s *server[Q, A]) work(next job[Q]) {
	for more := true; more; {
		answer, size := s.handle(next.ctx, next.call)
		s.mu.Lock()
		cancel := s.running[next.call.GetId()]
		delete(s.running, next.call.GetId())
		s.answers, s.sizes = append(s.answers, answer), append(s.sizes, size+callOverhead)
		s.flushLocked()
		s.mu.Unlock()
		if cancel != nil {
			cancel()
		}

		next, more = job[Q]{}, false
		if s.idle.Add(1) <= maxIdleWorkers {
			next, more = <-s.jobs
		}
		s.idle.Add(-1)
	}
}

// flushLocked sends all that is queued, unless another worker is already doing so. It lets go of
// the lock while it sends, and what is queued meanwhile makes up the next message.
func (s *server[Q, A]) flushLocked() {
	if s.sending {
		return
	}
	s.sending = true
	for len(s.answers) > 0 || s.announce {
		count := 0
		for size := 0; count < len(s.answers) && size < link.BatchBytes; count++ {
			size += s.sizes[count]
		}
		answers, draining := s.answers[:count:count], s.announce
		s.answers, s.announce = append([]A(nil), s.answers[count:]...), false
		s.sizes = s.sizes[:copy(s.sizes, s.sizes[count:])]
		s.mu.Unlock()
		_ = s.stream.SendMsg(s.protocol.response(answers, draining)) // a broken stream shows in Recv
		s.mu.Lock()
	}
	s.sending = false
}
