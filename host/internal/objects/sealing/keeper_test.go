package sealing_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing/sealingtest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// site is a store with Secrets in the clear.
type site struct {
	storage.Store
	ring *sealingtest.Ring
	// refuse, if set, is asked before each commit.
	refuse func(storage.Write) error
	// clearAtCompaction is how many Secrets were in the clear at each.
	clearAtCompaction []int
}

const secrets = 3

func newSite(t *testing.T) *site {
	s := &site{Store: newStore(), ring: &sealingtest.Ring{}}
	for i := range secrets {
		put(t, s, fmt.Sprint(secretKey, i), object)
	}
	return s
}

func (s *site) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if s.refuse != nil {
		if err := s.refuse(write); err != nil {
			return storage.Outcome{}, err
		}
	}
	return s.Store.Commit(ctx, write)
}

func (s *site) count(t *testing.T, head string) (count int) {
	for i := range secrets {
		if strings.HasPrefix(string(get(t, s, fmt.Sprint(secretKey, i)).Value), head) {
			count++
		}
	}
	return count
}

func (s *site) keeper(t *testing.T, sealer *sealing.Sealer) *sealing.Keeper {
	return &sealing.Keeper{Sealer: sealer, Hosts: &sealingtest.Host{Ring: s.ring}, Logger: hclog.NewNullLogger(), Compact: func(context.Context) error {
		s.clearAtCompaction = append(s.clearAtCompaction, s.count(t, object))
		return nil
	}}
}

// run is one second of a host's life, on a fake clock. A host that dies at its start saves nothing.
func (s *site) run(t *testing.T, mode string) {
	sealer := sealingtest.New(t, s, s.ring)
	sealer.SealSecrets = mode
	checked, err := sealer.Check(t.Context(), sealer.Providers(), false)
	check(t, err)
	if checked.Save(t.Context()) == nil {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		check(t, s.keeper(t, sealer).Run(ctx))
	}
}

func TestSealingIsFinishedWhereverItWasCutOff(t *testing.T) {
	for writes := range 10 {
		synctest.Test(t, func(t *testing.T) {
			s, left := newSite(t), make(chan struct{}, writes)
			s.refuse = func(storage.Write) error {
				select {
				case left <- struct{}{}:
					return nil
				default:
					return storage.ErrUnavailable
				}
			}
			s.run(t, config.SealAuto)
			s.refuse = nil
			s.run(t, config.SealAuto)
			compactions := s.clearAtCompaction
			if s.count(t, "k8s:enc:aesgcm:v1:bulkhead-0:") != secrets || len(compactions) == 0 || compactions[len(compactions)-1] != 0 {
				t.Errorf("after %d writes: %d are in the clear, and at the compactions %v", writes, s.count(t, object), compactions)
			}
			before, _ := s.Revision(t.Context())
			s.run(t, config.SealAuto)
			if after, _ := s.Revision(t.Context()); after != before || len(s.clearAtCompaction) != len(compactions) {
				t.Errorf("after %d writes: a further start wrote or compacted", writes)
			}
		})
	}
}

func TestSecretsFollowTheSettingAndTheRing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		put(t, s, "/registry/leases/kube-system/apiserver-x", "{}")
		for i, step := range []struct {
			mode, head  string
			rotate      bool
			compactions int
		}{
			{mode: config.SealAuto, head: object},
			{mode: config.SealAlways, head: "k8s:enc:aesgcm:v1:bulkhead-0:", compactions: 1},
			{mode: config.SealAuto, head: "k8s:enc:aesgcm:v1:bulkhead-1:", rotate: true, compactions: 1},
			{mode: config.SealNever, head: object, compactions: 1},
			{mode: config.SealAlways, head: "k8s:enc:aesgcm:v1:bulkhead-1:", compactions: 2},
		} {
			if step.rotate {
				s.ring.Rotate()
			}
			s.run(t, step.mode)
			if s.count(t, step.head) != secrets || len(s.clearAtCompaction) != step.compactions {
				t.Errorf("step %d: %d begin with %q, after %d compactions", i, s.count(t, step.head), step.head, len(s.clearAtCompaction))
			}
		}
	})
}

func TestTheWayBackStaysOpenAtAStartWithTheDefault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.run(t, config.SealAuto)
		s.run(t, config.SealNever)
		put(t, s, "/registry/leases/kube-system/apiserver-x", "{}")
		for range 2 {
			if s.run(t, config.SealAuto); s.count(t, object) != secrets {
				t.Fatal("Secrets were sealed under kube-apiserver")
			}
		}
	})
}

func TestAStartFindsWhatAnotherServerWroteOtherwise(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSite(t)
		s.run(t, config.SealAuto)
		sealed := string(get(t, s, secretKey+"1").Value)
		put(t, s, secretKey+"1", object)
		if s.run(t, config.SealAuto); s.count(t, object) != 0 || len(s.clearAtCompaction) != 2 {
			t.Errorf("%d are in the clear, after %d compactions", s.count(t, object), len(s.clearAtCompaction))
		}
		s.run(t, config.SealNever)
		put(t, s, secretKey+"1", sealed)
		if s.run(t, config.SealNever); s.count(t, object) != secrets {
			t.Error("a Secret stays sealed")
		}
	})
}

func TestResealKeepsTTLsAndLaterWritesAndReportsProgress(t *testing.T) {
	const event, later = "/registry/events/default/e", `{"later":true}`
	s := newSite(t)
	_, err := s.Commit(t.Context(), storage.Write{Key: event, Value: []byte(object), TTL: time.Hour})
	check(t, err)
	sealer := mustBegin(t, s, s.ring, file(t, "*.*", provider("aescbc", "k", "1"), sealingtest.Identity))
	s.refuse = func(write storage.Write) error {
		if write.Key == secretKey+"0" && string(get(t, s, write.Key).Value) == object {
			put(t, s.Store, write.Key, later)
		}
		return nil
	}
	var last [2]int
	check(t, s.keeper(t, sealer).Reseal(t.Context(), func(done, total int) { last = [2]int{done, total} }))
	left, err := s.TimeToLive(t.Context(), event)
	check(t, err)
	if got := get(t, sealer.View(s), secretKey+"0").Value; string(got) != later || s.count(t, "k8s:enc:aescbc:") != secrets {
		t.Errorf("the Secret that was written meanwhile is %q, and %d are in the clear", got, s.count(t, "{"))
	}
	if left < time.Minute || get(t, s, event).Value[0] != 'k' || last[0] != last[1] || last[0] <= secrets {
		t.Errorf("the Event has %s left, and the last report was %v", left, last)
	}
}

func TestResealMakesRoomAndNamesWhatIsTooLarge(t *testing.T) {
	s := newSite(t)
	s.ring.Rotate()
	keeper := s.keeper(t, mustBegin(t, s, s.ring, ""))
	s.refuse = func(write storage.Write) error {
		switch {
		case write.Key == secretKey+"1" && len(s.clearAtCompaction) == 0:
			return storage.ErrFull
		case write.Key == secretKey+"2":
			return storage.ErrTooLarge
		}
		return nil
	}
	wantError(t, keeper.Reseal(t.Context(), func(int, int) {}), secretKey+"2")
	if s.count(t, object) != 1 {
		t.Errorf("%d are in the clear, want the large one alone", s.count(t, object))
	}
	s.refuse = func(storage.Write) error { return storage.ErrFull }
	if err := keeper.Reseal(t.Context(), func(int, int) {}); !errors.Is(err, storage.ErrFull) {
		t.Errorf("a store that stays full gives %v", err)
	}
}
