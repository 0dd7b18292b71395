package faults

import (
	"time"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/proxy"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
)

// cutLink loses all packets for a while. The writes that clients abandoned meanwhile arrive afterwards.
func cutLink(r *run) {
	r.cutOff(func() { r.victim.Link.Set(proxy.Condition{HoldRequests: true, HoldAnswers: true}) })
}

// breakLink lets writes through, loses their answers, and then closes the connections.
func breakLink(r *run) {
	r.cutOff(func() {
		r.victim.Link.Set(proxy.Condition{HoldAnswers: true})
		time.Sleep(50 * time.Millisecond) // This is the fault's length, and waits for nothing.
		r.victim.Link.Set(proxy.Condition{Broken: true})
	})
}

func (r *run) cutOff(cut func()) {
	ebb := r.traffic.Surge(r.victim.Index, traffic.Appends)
	r.disrupt([]int{r.victim.Index}, func() {
		cut()
		ebb()
		r.awaitUnready(r.victim)
		if status, err := r.victim.Status(r.Context()); status.State != "unready" {
			r.Errorf("the status of a host that is cut off is %q: %v", status.State, err)
		}
		r.awaitWrites(r.bystanders()...) // Now all that the victim has cached is stale.
		r.wantNoCurrentRead(r.victim)
		r.victim.Link.Set(proxy.Condition{})
	})
}

// wantNoCurrentRead tries each way to read the present, on a host that can't know it.
func (r *run) wantNoCurrentRead(host *setups.Host) {
	answers := make(chan history.Operation)
	reads := []func(*traffic.Client) history.Operation{
		func(c *traffic.Client) history.Operation { return c.Get(history.Accounts + "/first") },
		func(c *traffic.Client) history.Operation { return c.List(history.Accounts) },
		(*traffic.Client).StreamList,
	}
	for _, read := range reads {
		client := r.traffic.Client(host.Index)
		client.Timeout = 5 * time.Second // This outlasts each wait after which a host might turn to its cache.
		go func() { answers <- read(client) }()
	}
	for range reads {
		if o := <-answers; o.Outcome != history.Refused {
			r.Errorf("host %d answered a %s of %s without storage: %s at revision %d", host.Index, o.Kind, o.Key, o.Outcome, o.Revision)
		}
	}
}

// slowLink leaves one host's cache behind the others' writes. It may fail nothing.
func slowLink(r *run) {
	defer r.recorder.Outage(history.Harmless, r.victim.Index)()
	r.victim.Link.Set(proxy.Condition{Delay: time.Duration(20+r.random.IntN(30)) * time.Millisecond})
	r.awaitOperations("the slow host has listed", 10, func(o history.Operation) bool { return o.Host == r.victim.Index && o.Kind == history.List })
	r.awaitWrites(r.victim.Index)
	r.victim.Link.Set(proxy.Condition{})
}
