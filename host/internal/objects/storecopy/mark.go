package storecopy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// ErrUnfinished is the reason that a marked store is refused.
var ErrUnfinished = errors.New("the store holds an unfinished copy")

var errTakenOver = errors.New("another migration or restore has taken over the target")

// mark is the value under markKey.
type mark struct {
	// Command is the one that finishes the copy: migrate or restore.
	Command string `json:"command"`
	// Compared says that the copy is whole, and that only the hand-over is left.
	Compared bool `json:"compared"`

	// revision is 0 if the store has no mark.
	revision int64
}

// markKey is no object's: an API group's folder has a dot in its name.
func (k Keyspace) markKey() string { return k.Prefix + "/bulkhead/unfinished" }

func (k Keyspace) readMark(ctx context.Context) (mark, error) {
	item, err := k.read(ctx, k.markKey())
	if err != nil {
		return mark{}, err
	}
	found := mark{Command: "migrate", revision: item.Revision}
	_ = json.Unmarshal(item.Value, &found) // The key alone marks the store, whatever it holds.
	return found, nil
}

// Servable fails with ErrUnfinished if the keyspace is the target of a copy that has not finished.
func (k Keyspace) Servable(ctx context.Context) error {
	found, err := k.readMark(ctx)
	if err != nil || found.revision == 0 {
		return err
	}
	return fmt.Errorf("%w; run the same 'bulkhead storage %s' again to complete it", ErrUnfinished, found.Command)
}

// writeMark replaces the mark at m.revision, and moves that on.
func (k Keyspace) writeMark(ctx context.Context, m *mark) error {
	value, err := json.Marshal(m)
	if err != nil {
		return err
	}
	m.revision, err = k.commit(ctx, storage.Write{Key: k.markKey(), IfRevision: m.revision, Value: value})
	return err
}

func (k Keyspace) removeMark(ctx context.Context, m mark, guard storage.Guard) error {
	_, err := k.commit(ctx, storage.Write{Key: k.markKey(), IfRevision: m.revision, Delete: true, Guard: guard})
	return err
}

// Conclude removes the mark of a copy that was cut off after its hand-over, and reports whether
// there was one. It leaves the mark of a copy that has not been compared, or that has replaced identity.
func (k Keyspace) Conclude(ctx context.Context, identity Identity) (bool, error) {
	found, err := k.readMark(ctx)
	if err != nil || !found.Compared {
		return false, err
	}
	return true, k.removeMark(ctx, found, k.Unchanged(identity))
}

// commit makes an error of a failed comparison, unless a key to be deleted has expired by itself.
func (k Keyspace) commit(ctx context.Context, write storage.Write) (int64, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	outcome, err := k.Store.Commit(ctx, write)
	if errors.Is(err, storage.ErrTooLarge) && write.Guard.Key != "" {
		outcome, err = k.commitUnguarded(ctx, write)
	}
	switch {
	case errors.Is(err, storage.ErrTooLarge):
		return 0, fmt.Errorf("writing %q, of %d bytes: %w; raise the target's limit, "+
			"as with --max-request-bytes=%d on an external etcd",
			write.Key, len(write.Value), err, 2*storage.MaxValueBytes)
	case err != nil:
		return 0, fmt.Errorf("writing %q: %w", write.Key, err)
	case outcome.Committed:
		return outcome.Revision, nil
	case outcome.GuardFailed || write.Key == k.markKey():
		return 0, errTakenOver
	case write.Delete && outcome.Current.Revision == 0:
		return outcome.Revision, nil
	default:
		return 0, fmt.Errorf("something else has written %q; stop every server that uses it", write.Key)
	}
}

// commitUnguarded compares the guard in a call of its own. etcd counts a guard towards its limit,
// and took the value without one.
func (k Keyspace) commitUnguarded(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	guard, err := k.read(ctx, write.Guard.Key)
	if err != nil || guard.Revision != write.Guard.Revision {
		return storage.Outcome{GuardFailed: true}, err
	}
	write.Guard = storage.Guard{}
	return k.Store.Commit(ctx, write)
}
