package sealing_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing/sealingtest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// serve runs a keeper until stop, or the test's end.
func serve(t *testing.T, keeper *sealing.Keeper) (stop func()) {
	checked, err := keeper.Check(t.Context(), keeper.Providers(), false)
	check(t, err)
	check(t, checked.Save(t.Context()))
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = keeper.Run(ctx)
	}()
	stop = func() {
		cancel()
		<-done
	}
	t.Cleanup(stop)
	return stop
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func TestAWriteInFlightDuringTheFirstSealingIsSealed(t *testing.T) {
	const late = secretKey + "late"
	for name, answered := range map[string]bool{"answered": true, "applied after its caller gave up": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s := newSite(t)
				sealer := sealingtest.New(t, s, s.ring)
				s.refuse = func(write storage.Write) error {
					if write.Key != late || string(write.Value) != object {
						return nil
					}
					serve(t, s.keeper(t, sealer))
					if pass(10 * time.Second); answered {
						return nil
					}
					return storage.ErrOutcomeUnknown
				}
				_, _ = sealer.View(s).Commit(t.Context(), storage.Write{Key: late, Value: []byte(object)})
				if pass(time.Second); !answered {
					put(t, s.Store, late, object)
					pass(2 * time.Minute)
				}
				if value := get(t, s, late).Value; value[0] != 'k' || len(s.clearAtCompaction) != 2 {
					t.Errorf("it is stored as %.20q, after %d compactions", value, len(s.clearAtCompaction))
				}
			})
		})
	}
}
