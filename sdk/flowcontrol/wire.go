package flowcontrol

import (
	"slices"
	"time"
	"unicode/utf8"

	"github.com/bulkhead-project/bulkhead/sdk/internal/pluginruntime"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

func requestToWire(r *Request) *pb.FlowRequest {
	groups := r.Groups
	if slices.ContainsFunc(groups, func(group string) bool { return !utf8.ValidString(group) }) {
		groups = make([]string, len(r.Groups))
		for i, group := range r.Groups {
			groups[i] = pluginruntime.Text(group)
		}
	}
	return &pb.FlowRequest{
		User: pluginruntime.Text(r.User), Groups: groups, Verb: pluginruntime.Text(r.Verb), Path: pluginruntime.Text(r.Path),
		ApiGroup: pluginruntime.Text(r.APIGroup), ApiVersion: pluginruntime.Text(r.APIVersion), Resource: pluginruntime.Text(r.Resource),
		Subresource: pluginruntime.Text(r.Subresource), Namespace: pluginruntime.Text(r.Namespace), Name: pluginruntime.Text(r.Name),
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
	wire := &pb.FlowDecision{Id: id, Admit: d.Admit, RetryAfterNanos: int64(d.RetryAfter), Message: pluginruntime.Text(d.Message)}
	for _, header := range d.Headers {
		wire.Headers = append(wire.Headers, &pb.FlowHeader{Name: pluginruntime.Text(header.Name), Value: pluginruntime.Text(header.Value)})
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
