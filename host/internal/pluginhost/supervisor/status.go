package supervisor

import (
	"context"
	"fmt"
	"sync"
	"time"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// State is how a slot is doing.
type State string

// A slot is Restarting from the end of one process until the next is in charge. It is Replacing
// over the same gap in a reload, which only an exclusive plugin has.
const (
	Starting   State = "starting"
	Running    State = "running"
	Restarting State = "restarting"
	Replacing  State = "replacing"
	Stopping   State = "stopping"
	Stopped    State = "stopped"
)

// Status is a snapshot of a slot.
type Status struct {
	Name    string `json:"name"`
	Use     string `json:"use"`
	Version string `json:"version"`
	// PID is 0 while no process is in charge.
	PID   int   `json:"pid"`
	State State `json:"state"`
	// Since is when the slot entered its State.
	Since time.Time `json:"since"`
	// Restarts counts attempts, failed ones included.
	Restarts int `json:"restarts"`
	// LastError is why the latest process ended or failed to start. Recovery does not clear it.
	LastError string `json:"lastError,omitempty"`
	// Doing is what a process that has yet to take charge is busy with, once that has taken a while.
	Doing   string   `json:"doing,omitempty"`
	Details []Detail `json:"details,omitempty"`

	// spoiled says that the accepted executable has been overwritten, and no longer launches.
	spoiled bool
}

// restartGrace is how long requests can wait for a restart without much harm.
const restartGrace = 2 * time.Second

// Down reports whether the slot should count against readiness. A prompt restart does not, since
// requests wait for it.
func (s Status) Down() bool {
	if s.State == Restarting || s.State == Replacing {
		return time.Since(s.Since) >= restartGrace
	}
	return s.State != Running
}

// String gives the slot's state, and what keeps it from running.
func (s Status) String() string {
	switch {
	case s.Doing != "" && s.Doing != string(Starting):
		return fmt.Sprintf("plugin %s is %s", s.Name, s.Doing)
	case s.State == Restarting && s.LastError != "":
		return fmt.Sprintf("plugin %s is %s: %s", s.Name, s.State, s.LastError)
	}
	return fmt.Sprintf("plugin %s is %s", s.Name, s.State)
}

// CheckExecutables fails while a plugin is down for want of its executable. Only a reload, or a
// restart of the host, looks for another.
func (s *Supervisor) CheckExecutables(context.Context) error {
	for _, status := range s.States() {
		if status.spoiled && status.Down() {
			return fmt.Errorf("the executable of plugin %s was overwritten, and does not run: %s; "+
				"install a good one, and reload or restart the server", status.Name, status.LastError)
		}
	}
	return nil
}

// Detail is a fact that a plugin reports about itself.
type Detail struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// States returns every slot's Status but for its Details. It asks no plugin, and so suits health
// checks.
func (s *Supervisor) States() []Status {
	statuses := []Status{}
	for _, slot := range s.allSlots() {
		status, _ := slot.snapshot()
		statuses = append(statuses, status)
	}
	return statuses
}

// Status returns every slot's Status, with the Details of the plugins that answer promptly.
func (s *Supervisor) Status(ctx context.Context) []Status {
	ctx, cancel := context.WithTimeout(ctx, s.timing.query)
	defer cancel()
	slots := s.allSlots()
	statuses := make([]Status, len(slots))
	var queries sync.WaitGroup
	for i, slot := range slots {
		var process *process
		if statuses[i], process = slot.snapshot(); process == nil {
			continue
		}
		queries.Go(func() {
			response, err := process.lifecycle.Status(ctx, &bulkheadv1.StatusRequest{})
			if err != nil {
				slot.logger.Debug("the plugin gave no details", "error", err)
			}
			for _, detail := range response.GetDetails() {
				statuses[i].Details = append(statuses[i].Details, Detail{
					Name: detail.GetName(), Value: detail.GetValue(),
				})
			}
		})
	}
	queries.Wait()
	return statuses
}
