package priority

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/fair"
)

// idleQueuesShown bounds the dump of a level that has a great many queues.
const idleQueuesShown = 1024

// Dump implements flowcontrol.Dumper, with kube-apiserver's pages and columns.
func (c *Controller) Dump(name string, query url.Values) ([]byte, bool) {
	var rows [][]string
	c.mu.Lock()
	switch name {
	case "dump_priority_levels":
		rows = c.levelRows()
	case "dump_queues":
		rows = c.queueRows()
	case "dump_requests":
		rows = c.requestRows(query.Get("includeRequestDetails") != "")
	}
	c.mu.Unlock()

	var page bytes.Buffer
	table := tabwriter.NewWriter(&page, 8, 0, 1, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(table, strings.Join(row, ",\t")) // A buffer takes any bytes.
	}
	_ = table.Flush()
	return page.Bytes(), rows != nil
}

// cells quotes the text that would otherwise pass for another cell or row.
func cells(values ...any) []string {
	row := make([]string, len(values))
	for i, value := range values {
		row[i] = fmt.Sprint(value)
		if strings.ContainsFunc(row[i], func(r rune) bool { return r == ',' || !unicode.IsPrint(r) }) {
			row[i] = strconv.Quote(row[i])
		}
	}
	return row
}

func (c *Controller) levelRows() [][]string {
	rows := [][]string{{"PriorityLevelName", "ActiveQueues", "IsIdle", "IsQuiescing", "WaitingRequests",
		"ExecutingRequests", "DispatchedRequests", "RejectedRequests", "TimedoutRequests", "CancelledRequests"}}
	for _, level := range c.scheduler.Levels() {
		active := slices.DeleteFunc(level.Queues(0), func(q fair.QueueState) bool { return q.Waiting == 0 })
		waiting, running := level.Requests()
		timedOut, cancelled := level.Settled(fair.TimedOut), level.Settled(fair.Cancelled)
		rejected := level.Settled(fair.NoSeat) + level.Settled(fair.QueueFull) + timedOut + cancelled
		rows = append(rows, cells(level.Spec().Name, len(active), waiting+running == 0, level.Retired(),
			waiting, running, level.Settled(fair.Dispatched), rejected, timedOut, cancelled))
	}
	return rows
}

func (c *Controller) queueRows() [][]string {
	rows := [][]string{{"PriorityLevelName", "Index", "PendingRequests", "ExecutingRequests", "SeatsInUse",
		"NextDispatchR", "InitialSeatsSum", "MaxSeatsSum", "TotalWorkSum"}}
	seatSeconds := func(amount float64) string { return fmt.Sprintf("%.8fss", amount) }
	for _, level := range c.scheduler.Levels() {
		for _, q := range level.Queues(idleQueuesShown) {
			rows = append(rows, cells(level.Spec().Name, q.Index, q.Waiting, q.Running, q.RunningSeats,
				seatSeconds(q.Served), q.WaitingSeats, q.WaitingSeats,
				seatSeconds(float64(q.WaitingSeats)*fair.DispatchCharge)))
		}
	}
	return rows
}

func (c *Controller) requestRows(details bool) [][]string {
	// The fifth heading has the typo that the scripts that read it expect.
	rows := [][]string{{"PriorityLevelName", "FlowSchemaName", "QueueIndex", "RequestIndexInQueue", "FlowDistingsher",
		"ArriveTime", "InitialSeats", "FinalSeats", "AdditionalLatency", "StartTime"}}
	if details {
		rows[0] = append(rows[0],
			"UserName", "Verb", "APIPath", "Namespace", "Name", "APIVersion", "Resource", "SubResource")
	}
	stamp := func(t time.Time) string { return t.UTC().Format(time.RFC3339Nano) }
	for _, call := range slices.SortedFunc(maps.Keys(c.calls), byLevelAndArrival) {
		claim, r := &call.claim, &call.request
		queue, position := claim.Place()
		if position < 0 && !claim.Running() {
			continue // It was refused, and the host has yet to report its end.
		}
		row := cells(call.route.level.Spec().Name, call.route.schema.Name, queue, position,
			distinguisher(call.route.schema, r),
			stamp(claim.Arrived()), claim.Seats, 0, time.Duration(0), stamp(claim.Started()))
		if details {
			row = append(row, cells(r.User, r.Verb, r.Path, r.Namespace, r.Name,
				path.Join(r.APIGroup, r.APIVersion), r.Resource, r.Subresource)...)
		}
		rows = append(rows, row)
	}
	return rows
}

func byLevelAndArrival(a, b *call) int {
	return cmp.Or(cmp.Compare(a.route.level.Spec().Name, b.route.level.Spec().Name),
		a.claim.Arrived().Compare(b.claim.Arrived()))
}
