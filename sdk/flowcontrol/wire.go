package flowcontrol

import (
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/internal/wire"
	pb "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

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
