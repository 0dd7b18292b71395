package tasks

import "time"

// State is how a hook, loop or task is doing.
type State string

// A hook or loop that is Failing stays so through its retries, and a task until it runs again.
// A loop is Succeeded between good passes.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Failing   State = "failing"
	Succeeded State = "succeeded"
)

// Status lists work in the order in which it was declared.
type Status struct {
	Hooks []HookStatus `json:"hooks"`
	Loops []LoopStatus `json:"loops"`
	Tasks []TaskStatus `json:"tasks"`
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

// TaskStatus is a task's progress. Its count carries on through restarts of its owner.
type TaskStatus struct {
	Name  string `json:"name"`
	Owner string `json:"owner"`
	State State  `json:"state"`
	// Restarts counts the runs that followed one which had returned by itself.
	Restarts int `json:"restarts"`
	// LastError is why the task last returned in its owner's current process.
	LastError string `json:"lastError,omitempty"`
}

// Status returns a snapshot of all work. It does not block.
func (r *Runner) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{Hooks: []HookStatus{}, Loops: []LoopStatus{}, Tasks: []TaskStatus{}}
	for _, group := range r.groups {
		for _, hook := range group.hooks {
			hook.HoldsReadiness = hook.holdsReadiness()
			status.Hooks = append(status.Hooks, hook.HookStatus)
		}
		for _, loop := range group.loops {
			status.Loops = append(status.Loops, loop.LoopStatus)
		}
		for _, task := range group.tasks {
			status.Tasks = append(status.Tasks, task.TaskStatus)
		}
	}
	return status
}
