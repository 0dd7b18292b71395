package hostside

import (
	"context"
	"maps"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/internal/link"
	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// session is the client's side of one stream to one process.
type session struct {
	stream pb.FlowControlService_GovernClient
	cancel context.CancelFunc
	wake   chan struct{}
	delay  *time.Timer

	// FlowControlClient.mu guards these.
	reports []*pb.FlowReport
	probe   bool // one is to be sent
	owed    bool // the plugin has not spoken since the last ask or probe
	sending bool
}

// hurry has the writer send what is pending. Whoever is sending calls it again afterwards.
func (s *session) hurry() {
	if !s.sending && (len(s.reports) > 0 || s.probe) {
		signal(s.wake)
	}
}

func (c *FlowControlClient) stayConnected() {
	attempt := func(conn *link.Conn) error {
		c.converse(conn)
		conn.Retire()
		return nil
	}
	for {
		if c.link.Do(context.Background(), attempt) != nil {
			return // The client is closed.
		}
	}
}

// converse returns when the stream ends. Why it did makes no difference to what comes next.
func (c *FlowControlClient) converse(conn *link.Conn) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stream, err := pb.NewFlowControlServiceClient(conn).Govern(ctx)
	if err == nil {
		_, err = stream.Recv()
	}
	if err != nil {
		return
	}
	s := &session{stream: stream, cancel: cancel, wake: make(chan struct{}, 1)}
	s.delay = time.AfterFunc(math.MaxInt64, func() { signal(s.wake) })
	defer s.delay.Stop()
	c.handOver(s)
	c.stopped.Go(func() { c.write(ctx, s) })

	for err == nil {
		var message *pb.GovernResponse
		message, err = stream.Recv()
		c.mu.Lock()
		if err != nil {
			c.session = nil
			c.watch()
		} else if c.session == s {
			conn.Served()
			c.silence, s.owed = 0, false
			c.setDegraded(false)
			for _, decision := range message.GetDecisions() {
				c.decide(c.tickets[decision.GetId()], decisionFromWire(decision))
			}
		}
		c.mu.Unlock()
	}
}

// handOver opens a session with the running requests, and then the waiting ones in their order.
// A greeting proves little, since the process may die of what it is handed. The answer to the probe
// behind those requests is what ends a silence.
func (c *FlowControlClient) handOver(s *session) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var asks []*pb.FlowReport
	for _, id := range slices.Sorted(maps.Keys(c.tickets)) {
		if t := c.tickets[id]; t.waiting {
			asks = append(asks, t.report())
		} else if t.Decision.Admit {
			s.reports = append(s.reports, t.report())
		}
	}
	s.reports = append(s.reports, asks...)
	c.session, s.probe, s.owed = s, true, true
	c.watch()
	s.hurry()
}

func (c *FlowControlClient) write(ctx context.Context, s *session) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wake:
		}
		c.mu.Lock()
		for !s.sending && (len(s.reports) > 0 || s.probe) {
			c.send(s)
		}
		c.mu.Unlock()
	}
}

// send sends one message from the head of the reports. It lets go of c.mu meanwhile.
func (c *FlowControlClient) send(s *session) {
	count := 0
	for size := 0; count < len(s.reports) && size < link.BatchBytes; count++ {
		size += proto.Size(s.reports[count])
	}
	more := count < len(s.reports) // A probe goes last, so that its answer vouches for them all.
	message := &pb.GovernRequest{Reports: s.reports[:count], Probe: s.probe && !more}
	s.reports, s.probe, s.sending = s.reports[count:], s.probe && more, true
	s.delay.Stop()
	c.mu.Unlock()
	_ = s.stream.Send(message) // A broken stream shows in Recv.
	c.mu.Lock()
	s.sending = false
}

func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func requestToWire(r *flowcontrol.Request) *pb.FlowRequest {
	groups := r.Groups
	if slices.ContainsFunc(groups, func(group string) bool { return !utf8.ValidString(group) }) {
		groups = wire.Each(groups, wire.Text)
	}
	return &pb.FlowRequest{
		User: wire.Text(r.User), Groups: groups, Verb: wire.Text(r.Verb), Path: wire.Text(r.Path),
		ApiGroup: wire.Text(r.APIGroup), ApiVersion: wire.Text(r.APIVersion), Resource: wire.Text(r.Resource),
		Subresource: wire.Text(r.Subresource), Namespace: wire.Text(r.Namespace), Name: wire.Text(r.Name),
		LongRunning: r.LongRunning, ExpectedBytes: r.ExpectedBytes,
		AgeNanos: int64(time.Since(r.Received)), TimeoutNanos: int64(r.Timeout),
	}
}

func decisionFromWire(encoded *pb.FlowDecision) flowcontrol.Decision {
	d := flowcontrol.Decision{
		Admit: encoded.GetAdmit(), RetryAfter: time.Duration(encoded.GetRetryAfterNanos()),
		Message: encoded.GetMessage(),
	}
	d.Headers = slices.Grow(d.Headers, len(encoded.GetHeaders()))
	for _, header := range encoded.GetHeaders() {
		d.Headers = append(d.Headers, flowcontrol.Header{Name: header.GetName(), Value: header.GetValue()})
	}
	return d
}
