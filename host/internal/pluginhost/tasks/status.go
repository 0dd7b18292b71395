package tasks

import "time"

// State is how a task is doing.
type State string

// A task that is Failing stays so through its retries. A loop is Succeeded between good passes.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Failing   State = "failing"
	Succeeded State = "succeeded"
)

// Status lists tasks in the order in which they were declared.
type Status struct {
	Hooks []HookStatus `json:"hooks"`
	Loops []LoopStatus `json:"loops"`
}

// HookStatus is a hook's progress in its owner's current process.
type HookStatus struct {
	Name           string `json:"name"`
	Owner          string `json:"owner"`
	State          State  `json:"state"`
	GatesReadiness bool   `json:"gatesReadiness"`
	// HoldsReadiness is whether the server is unready on this hook's account right now.
	HoldsReadiness bool   `json:"holdsReadiness"`
	Attempts       int    `json:"attempts"`
	LastError      string `json:"lastError,omitempty"`
}

// LoopStatus is a loop's progress. Its counts carry on through restarts of its owner.
type LoopStatus struct {
	Name     string        `json:"name"`
	Owner    string        `json:"owner"`
	State    State         `json:"state"`
	Interval time.Duration `json:"intervalNanos"`
	// Passes counts those that ended, Failures included.
	Passes    int       `json:"passes"`
	Failures  int       `json:"failures"`
	LastPass  time.Time `json:"lastPass,omitzero"`
	LastError string    `json:"lastError,omitempty"`
}

// Status returns a snapshot of every task. It does not block.
func (r *Runner) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{Hooks: []HookStatus{}, Loops: []LoopStatus{}}
	for _, group := range r.groups {
		for _, hook := range group.hooks {
			status.Hooks = append(status.Hooks, HookStatus{
				Name: hook.Name, Owner: group.owner, State: hook.state,
				GatesReadiness: hook.GatesReadiness, HoldsReadiness: hook.holdsReadiness(),
				Attempts: hook.attempts, LastError: hook.lastError,
			})
		}
		for _, loop := range group.loops {
			status.Loops = append(status.Loops, LoopStatus{
				Name: loop.Name, Owner: group.owner, State: loop.state, Interval: loop.Interval,
				Passes: loop.passes, Failures: loop.failures, LastPass: loop.lastPass, LastError: loop.lastError,
			})
		}
	}
	return status
}
