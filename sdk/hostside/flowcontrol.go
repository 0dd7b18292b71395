package hostside

import (
	"context"
	"net/url"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

const (
	// The plugin is given up on after silentBeats beats with no word from it. Beats, unlike a clock,
	// don't count the time for which this process was itself frozen.
	beat        = 100 * time.Millisecond
	silentBeats = 20
	// endDelay is how long an end that nobody is waiting for may wait to share a message.
	endDelay = 2 * time.Millisecond
)

// FlowControlClient keeps the running and waiting requests, and hands them to whichever process
// serves a flow-control plugin's stable socket.
//
// When that socket has not answered for 2 s the client is degraded: it admits every request, and
// still counts it for the next process.
type FlowControlClient struct {
	link     *link.Link
	changed  func(degraded bool)
	stopped  sync.WaitGroup
	watchdog *time.Timer

	mu      sync.Mutex
	started bool
	closed  bool
	lastID  uint64
	tickets map[uint64]*Ticket
	waiting int
	session *session // nil between processes

	watching bool // the watchdog is armed
	silence  int  // beats
	degraded bool
}

// Ticket is a request's place with the plugin, from Admit until End.
type Ticket struct {
	// Decision is the plugin's answer.
	Decision flowcontrol.Decision

	client  *FlowControlClient
	id      uint64
	request flowcontrol.Request
	decided chan struct{}
	waiting bool // guarded by client.mu
}

// DialFlowControl returns a client for the Unix socket at socketPath, which it connects to on first use.
// changed, if not nil, is told when the client becomes degraded and when it recovers. It must not
// call the client.
func DialFlowControl(socketPath string, changed func(degraded bool)) *FlowControlClient {
	return &FlowControlClient{link: link.New(socketPath), changed: changed, tickets: map[uint64]*Ticket{}}
}

// Close disconnects, and admits the waiting requests and all later ones.
func (c *FlowControlClient) Close() {
	c.mu.Lock()
	c.closed = true
	c.admitWaiting()
	if c.watchdog != nil {
		c.watchdog.Stop()
	}
	c.mu.Unlock()
	c.link.Close()
	c.stopped.Wait()
}

// Degraded reports whether requests are being admitted for want of an answer from the plugin.
func (c *FlowControlClient) Degraded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.degraded
}

// Admit waits for a decision. The caller must End the ticket, even a refused one. The only error is
// ctx's, after which the request holds nothing.
func (c *FlowControlClient) Admit(ctx context.Context, request flowcontrol.Request) (*Ticket, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if request.Received.IsZero() {
		request.Received = time.Now()
	}
	t := &Ticket{client: c, request: request, decided: make(chan struct{})}
	c.mu.Lock()
	c.lastID++
	t.id = c.lastID
	c.tickets[t.id] = t
	if c.degraded || c.closed {
		t.Decision.Admit = true
		if s := c.session; s != nil { // It has been handed the others, and has yet to answer.
			s.reports = append(s.reports, t.report())
			s.hurry()
		}
		c.mu.Unlock()
		return t, nil
	}
	if !c.started {
		c.started = true
		c.stopped.Go(c.stayConnected)
	}
	t.waiting = true
	c.waiting++
	c.watch()
	if s := c.session; s != nil {
		s.reports, s.owed = append(s.reports, t.report()), true
		// With no other ask outstanding the stream has room, so the caller can save a hand-over.
		if c.waiting == 1 && !s.sending {
			c.send(s)
		}
		s.hurry()
	}
	c.mu.Unlock()

	select {
	case <-t.decided:
		return t, nil
	case <-ctx.Done():
		t.End()
		return nil, ctx.Err()
	}
}

// End gives back what the request holds. It never blocks, and may be called again from any goroutine.
func (t *Ticket) End() {
	c := t.client
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tickets[t.id] == nil {
		return
	}
	delete(c.tickets, t.id)
	if t.waiting {
		t.waiting = false
		c.waiting--
	}
	s := c.session
	if s == nil {
		return
	}
	s.reports = append(s.reports, &pb.FlowReport{Id: t.id, Step: &pb.FlowReport_End{End: true}})
	// Any later ask travels behind this report, so only earlier ones could be held up by a delay.
	if c.waiting > 0 {
		s.hurry()
	} else if len(s.reports) == 1 {
		s.delay.Reset(endDelay)
	}
}

func (t *Ticket) report() *pb.FlowReport {
	if t.waiting {
		return &pb.FlowReport{Id: t.id, Step: &pb.FlowReport_Ask{Ask: requestToWire(&t.request)}}
	}
	return &pb.FlowReport{Id: t.id, Step: &pb.FlowReport_Resume{Resume: requestToWire(&t.request)}}
}

// decide, like the three methods after it, needs c.mu.
func (c *FlowControlClient) decide(t *Ticket, decision flowcontrol.Decision) {
	if t != nil && t.waiting {
		t.waiting, t.Decision = false, decision
		c.waiting--
		close(t.decided)
	}
}

func (c *FlowControlClient) admitWaiting() {
	for _, t := range c.tickets {
		c.decide(t, flowcontrol.Decision{Admit: true})
	}
}

func (c *FlowControlClient) setDegraded(degraded bool) {
	if c.degraded != degraded {
		c.degraded = degraded
		if c.changed != nil {
			c.changed(degraded)
		}
	}
}

// watch arms the watchdog, which runs only while the plugin owes an answer.
func (c *FlowControlClient) watch() {
	switch {
	case c.watching || c.closed:
		return
	case c.watchdog == nil:
		c.watchdog = time.AfterFunc(beat, c.onBeat)
	default:
		c.watchdog.Reset(beat)
	}
	c.watching = true
}

func (c *FlowControlClient) onBeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.watching = false
	s := c.session
	// Requests that give up early must not hide a freeze, so an answer stays owed after they leave.
	if c.closed || s == nil && c.degraded || s != nil && c.waiting == 0 && !s.owed {
		return
	}
	c.silence++
	if c.silence < silentBeats {
		if s != nil {
			s.probe, s.owed = true, true
			s.hurry()
		}
		c.watch()
		return
	}
	c.silence = 0
	c.setDegraded(true)
	c.admitWaiting()
	if s != nil {
		c.session = nil
		s.cancel()
	}
}

// Dump returns the plugin's page of that name, if it has one.
func (c *FlowControlClient) Dump(
	ctx context.Context, name string, query url.Values,
) (text []byte, found bool, err error) {
	err = c.link.Do(ctx, func(conn *link.Conn) error {
		page, err := pb.NewFlowControlServiceClient(conn).Dump(ctx, &pb.DumpRequest{
			Name: wire.Text(name), Query: query.Encode(),
		})
		if status.Code(err) == codes.NotFound {
			return nil
		}
		text, found = page.GetText(), err == nil
		return err
	})
	return text, found, err
}
