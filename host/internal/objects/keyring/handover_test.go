package keyring

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func TestTheOldClusterKeyDoesNotRevealTheNew(t *testing.T) {
	run(t, "", func(t *testing.T, c *cluster) {
		first := c.start(t.TempDir())
		second := c.start(dirWith(t, first.dir, keyFileName))
		old, _ := first.Keys().Current(Cluster)
		var history sync.Map
		c.intercept(func(write storage.Write) (storage.Outcome, error) {
			if write.Key == RecordKey(prefix) {
				history.Store(string(write.Value), true)
			}
			return c.Store.Commit(context.Background(), write)
		})
		first.rotate(t, Cluster)
		wantSame(t, first, second)
		opened := 0
		for value := range history.Range {
			record, err := ParseRecord([]byte(value.(string)))
			must(t, err)
			if keys, err := record.Open(old); err == nil {
				opened++
				if slices.ContainsFunc(keys.Of(Cluster), func(key Key) bool { return key.ID != old.ID && key.Secret != nil }) {
					t.Error("the old key opens a record that holds the new one")
				}
			}
		}
		if opened == 0 || first.current(Cluster) == old.ID {
			t.Errorf("%d records were staged, and the key is %s", opened, first.current(Cluster))
		}
	})
}

func TestAClusterKeysRotationSurvivesEveryInterruption(t *testing.T) {
	for writes := 1; writes <= 5; writes++ {
		run(t, fmt.Sprint("all hosts die at write ", writes), func(t *testing.T, c *cluster) {
			first := c.start(t.TempDir())
			second := c.start(dirWith(t, first.dir, keyFileName))
			old, left := first.current(Cluster), make(chan struct{}, writes)
			c.intercept(func(write storage.Write) (storage.Outcome, error) {
				select {
				case left <- struct{}{}:
					if outcome, err := c.Store.Commit(context.Background(), write); len(left) < writes {
						return outcome, err
					}
				default:
				}
				return storage.Outcome{}, errors.New("killed")
			})
			ctx, cancel := context.WithTimeout(t.Context(), 3*time.Second)
			defer cancel()
			_, _ = first.Rotate(ctx, Cluster, func(string) {})
			first.stop()
			second.stop()
			c.commit.Store(nil)
			first, second = c.start(first.dir), c.start(second.dir)
			time.Sleep(hostTTL)
			settle()
			if first.Keys().digest != second.Keys().digest || first.Keys().anyStaged() || first.current(Cluster) == old {
				t.Fatal("the rotation was not finished")
			}
			c.start(dirWith(t, second.dir, keyFileName))
		})
	}
	run(t, "only the old key and the staged record are left", func(t *testing.T, c *cluster) {
		first := c.start(t.TempDir())
		old, dir := first.current(Cluster), dirWith(t, first.dir, keyFileName)
		first.stop()
		must(t, first.update(t.Context(), func(keys *Keys) (*Keys, error) { return first.handOver(t.Context(), keys) }))
		if h := c.start(dir); h.Keys().anyStaged() || h.current(Cluster) == old || h.current(Sealing) != first.current(Sealing) {
			t.Fatal("the rotation was not finished")
		}
		c.start(dirWith(t, dir, keyFileName))
	})
}
