package checks

import (
	"github.com/anishathalye/porcupine"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// finish comes after all that returned. A write of unknown outcome either takes effect before it,
// or is put after it and never happened.
const finish history.Kind = "finish"

// register is the state of one key.
type register struct {
	exists, finished bool
	value            string
	// revision is 0 after a write of unknown outcome, until a client is told it.
	revision int64
}

// model takes a history.Operation as input, which holds its own output.
var model = porcupine.Model{
	Init: func() any { return register{} },
	Step: func(state, input, _ any) (bool, any) { return state.(register).step(input.(*history.Operation)) },
}

func (r register) step(o *history.Operation) (bool, register) {
	switch {
	case r.finished, o.Kind == finish:
		return true, register{finished: true}
	case o.Outcome == history.Missed:
		return !r.allows(o), r
	case !r.allows(o):
		return false, r
	case o.Outcome == history.Unknown:
		return true, r.after(o)
	}
	shown := o.Objects[0]
	switch o.Kind {
	case history.Get:
		agrees := shown.Value == r.value && (r.revision == 0 || shown.Revision == r.revision)
		r.revision = shown.Revision
		return agrees, r
	case history.Delete:
		return shown.Value == r.value && shown.Revision > r.revision, register{}
	}
	next := r.after(o)
	next.revision = shown.Revision
	return shown.Value == next.value && shown.Revision > r.revision, next
}

func (r register) allows(o *history.Operation) bool {
	switch o.Kind {
	case history.Create:
		return !r.exists
	case history.Replace:
		// The client read IfRevision before it called, so a revision that nobody knows is another.
		return r.exists && r.revision == o.IfRevision
	}
	return r.exists
}

func (r register) after(write *history.Operation) register {
	switch write.Kind {
	case history.Delete:
		return register{}
	case history.Append:
		return register{exists: true, value: r.value + " " + write.Token}
	}
	return register{exists: true, value: write.Token}
}
