package storecopy

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"time"
)

// ttlRounding is how much longer than its due a backend may say that a key has left.
const ttlRounding = 5 * time.Second

var errEnough = errors.New("no more entries are wanted")

// compare walks source and target side by side. Keys go on expiring in both, so one with a TTL may
// be missing from the source, or from the target if its time is up.
func (c Copy) compare(ctx context.Context, began time.Time) error {
	var readErr error
	next, stop := iter.Pull(func(yield func(Entry) bool) {
		readErr = c.Target.At(0)(ctx, func(entry Entry) error {
			if !yield(entry) {
				return errEnough
			}
			return nil
		})
	})
	defer stop()
	copied, more := next()
	// skipWhile passes over keys that only the target has.
	skipWhile := func(extra func() bool) error {
		for ; more && extra(); copied, more = next() {
			if copied.TTL == 0 {
				return differs(copied.Key, "is only in the target")
			}
		}
		return readErr
	}

	progress := Progress{Stage: "compared"}
	err := c.Source(ctx, func(original Entry) error {
		if err := skipWhile(func() bool { return copied.Key < original.Key }); err != nil {
			return err
		}
		switch {
		case !more || copied.Key != original.Key:
			if original.TTL > 0 && original.TTL <= time.Since(began)+ttlRounding {
				return nil
			}
			return differs(original.Key, "is missing from the target")
		case !bytes.Equal(copied.Value, original.Value):
			return differs(original.Key, "has another value in the target")
		case (copied.TTL == 0) != (original.TTL == 0):
			return differs(original.Key, "expires on one side only")
		}
		c.count(&progress, original.Value)
		copied, more = next()
		return nil
	})
	if err == nil {
		err = skipWhile(func() bool { return true })
	}
	if err == nil {
		progress.Done = true
		c.Progress(progress)
	}
	return err
}

func differs(key, how string) error {
	return fmt.Errorf("the final comparison failed: %q %s; is another server still using the source or the target?",
		key, how)
}
