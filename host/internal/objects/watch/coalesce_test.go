package watch

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyACrowdPausesBetweenSteps(t *testing.T) {
	for watchers, want := range map[int]time.Duration{
		smallestCrowd - 1: 0, 50: 10 * time.Millisecond, 1000: longestPause,
	} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t)
			after := f.write(root+"first", "red,a")
			var cursor *Cursor
			for range watchers {
				cursor = f.open(Filter{Prefix: root}, after)
				cursor.take()
			}
			step := func(writes int, want time.Duration) {
				t.Helper()
				for range writes {
					f.write(fmt.Sprint(root, len(f.log)), "red,a")
				}
				synctest.Wait()
				began := time.Now()
				got, err := cursor.Next(t.Context(), nil)
				if err != nil || len(got.Changes) != writes || time.Since(began) != want {
					t.Errorf("%d watchers: got %d changes after %s (%v), want %d after %s",
						watchers, len(got.Changes), time.Since(began), err, writes, want)
				}
			}
			step(1, 0)
			step(3, want)
			time.Sleep(longestPause)
			step(1, 0)
		})
	}
}
