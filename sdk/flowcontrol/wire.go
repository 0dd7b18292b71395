package flowcontrol

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// valid keeps one client's stray bytes, which protobuf refuses in a string, from breaking the
// stream that all requests share.
func valid(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, string(utf8.RuneError))
}

func requestToWire(r *Request) *pb.FlowRequest {
	groups := r.Groups
	if slices.ContainsFunc(groups, func(group string) bool { return !utf8.ValidString(group) }) {
		groups = make([]string, len(r.Groups))
		for i, group := range r.Groups {
			groups[i] = valid(group)
		}
	}
	return &pb.FlowRequest{
		User: valid(r.User), Groups: groups, Verb: valid(r.Verb), Path: valid(r.Path),
		ApiGroup: valid(r.APIGroup), ApiVersion: valid(r.APIVersion), Resource: valid(r.Resource),
		Subresource: valid(r.Subresource), Namespace: valid(r.Namespace), Name: valid(r.Name),
		LongRunning: r.LongRunning, ExpectedBytes: r.ExpectedBytes,
		AgeNanos: int64(time.Since(r.Received)), TimeoutNanos: int64(r.Timeout),
	}
}

func requestFromWire(r *pb.FlowRequest) Request {
	return Request{
		User: r.GetUser(), Groups: r.GetGroups(), Verb: r.GetVerb(), Path: r.GetPath(),
		APIGroup: r.GetApiGroup(), APIVersion: r.GetApiVersion(), Resource: r.GetResource(),
		Subresource: r.GetSubresource(), Namespace: r.GetNamespace(), Name: r.GetName(),
		LongRunning: r.GetLongRunning(), ExpectedBytes: r.GetExpectedBytes(),
		Received: time.Now().Add(-time.Duration(r.GetAgeNanos())), Timeout: time.Duration(r.GetTimeoutNanos()),
	}
}

func decisionToWire(id uint64, d Decision) *pb.FlowDecision {
	wire := &pb.FlowDecision{Id: id, Admit: d.Admit, RetryAfterNanos: int64(d.RetryAfter), Message: valid(d.Message)}
	for _, header := range d.Headers {
		wire.Headers = append(wire.Headers, &pb.FlowHeader{Name: valid(header.Name), Value: valid(header.Value)})
	}
	return wire
}

func decisionFromWire(wire *pb.FlowDecision) Decision {
	d := Decision{Admit: wire.GetAdmit(), RetryAfter: time.Duration(wire.GetRetryAfterNanos()), Message: wire.GetMessage()}
	d.Headers = slices.Grow(d.Headers, len(wire.GetHeaders()))
	for _, header := range wire.GetHeaders() {
		d.Headers = append(d.Headers, Header{Name: header.GetName(), Value: header.GetValue()})
	}
	return d
}
