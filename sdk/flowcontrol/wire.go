package flowcontrol

import (
	"slices"
	"time"
	"unicode/utf8"

	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

func requestToWire(r *Request) *pb.FlowRequest {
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
	encoded := &pb.FlowDecision{
		Id: id, Admit: d.Admit, RetryAfterNanos: int64(d.RetryAfter), Message: wire.Text(d.Message),
	}
	for _, header := range d.Headers {
		encoded.Headers = append(encoded.Headers, &pb.FlowHeader{
			Name: wire.Text(header.Name), Value: wire.Text(header.Value),
		})
	}
	return encoded
}

func decisionFromWire(encoded *pb.FlowDecision) Decision {
	d := Decision{
		Admit: encoded.GetAdmit(), RetryAfter: time.Duration(encoded.GetRetryAfterNanos()),
		Message: encoded.GetMessage(),
	}
	d.Headers = slices.Grow(d.Headers, len(encoded.GetHeaders()))
	for _, header := range encoded.GetHeaders() {
		d.Headers = append(d.Headers, Header{Name: header.GetName(), Value: header.GetValue()})
	}
	return d
}
