package store

import (
	"context"
	"math"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"
	kubestorage "k8s.io/apiserver/pkg/storage"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	// futureWait is how long a read waits for a resourceVersion that storage has not reached.
	futureWait = 3 * time.Second
	futurePoll = 25 * time.Millisecond
)

// parseRevision reads a resourceVersion. Unset and "0" both give 0.
func parseRevision(resourceVersion string) (int64, error) {
	if resourceVersion == "" {
		return 0, nil
	}
	revision, err := strconv.ParseUint(resourceVersion, 10, 64)
	if err != nil {
		return 0, field.Invalid(field.NewPath("resourceVersion"), resourceVersion, err.Error())
	}
	// One below the largest, so that "the next revision" can't overflow.
	return int64(min(revision, math.MaxInt64-1)), nil
}

// await waits until storage has reached revision. Only a client's mistake or a restored store leads
// here, since no resourceVersion is handed out before its commit.
func (c *Collection) await(ctx context.Context, revision int64) error {
	giveUp := time.Now().Add(futureWait)
	for {
		current, err := c.backend.Revision(ctx)
		switch {
		case err != nil:
			return explain(err)
		case current >= revision:
			return nil
		case time.Now().After(giveUp):
			return kubestorage.NewTooLargeResourceVersionError(uint64(revision), uint64(current), 1)
		}
		if !retry.Sleep(ctx, futurePoll) {
			return ctx.Err()
		}
	}
}
