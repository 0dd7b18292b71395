package storageadmin

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecheck"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

const namespaceKey = "/registry" + storecopy.SystemNamespace

var errCut = errors.New("cut off")

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// stepping calls step before and after each commit, and fails the commit with its error.
type stepping struct {
	storage.Store
	step func() error
}

func (s stepping) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if err := s.step(); err != nil {
		return storage.Outcome{}, err
	}
	outcome, err := s.Store.Commit(ctx, write)
	return outcome, errors.Join(err, s.step())
}

func newStore(use string) *store {
	return &store{
		Keyspace: storecopy.Keyspace{Store: memory.New(), Prefix: "/registry"},
		Backend:  datadir.Backend{Use: use, StoreID: use}, exclusive: true,
	}
}

func (s store) with(step func() error) *store {
	s.Keyspace.Store = stepping{s.Keyspace.Store, step}
	return &s
}

func newDir(t *testing.T) *datadir.Dir {
	dir, err := datadir.Open(t.Context(), datadir.Options{Path: t.TempDir()})
	check(t, err)
	t.Cleanup(dir.Close)
	return dir
}

func newSource(t *testing.T) *store {
	source := newStore("source")
	write := storage.Write{Key: namespaceKey, Value: []byte(`{"metadata":{"uid":"u"}}`)}
	_, err := source.Keyspace.Store.Commit(t.Context(), write)
	check(t, err)
	return source
}

func optionsFor(t *testing.T, dir *datadir.Dir) Options {
	settings, err := config.Load(config.Sources{})
	check(t, err)
	settings.DataDir = dir.Path()
	return Options{Settings: settings, Logger: hclog.NewNullLogger(), Progress: func(storecopy.Progress) {}}
}

func keyOf(t *testing.T, dir *datadir.Dir) offer {
	offered, err := KeySource{File: keyring.KeyFile(dir.Path())}.read()
	check(t, err)
	return offered
}

func migrate(t *testing.T, name string, dir *datadir.Dir, source, target *store) error {
	identity, err := storecheck.Admit(t.Context(), source.Keyspace, source.Backend, dir)
	if err != nil {
		return err
	}
	m := migration{Options: optionsFor(t, dir), dir: dir, source: source, target: target, name: name}
	return m.copy(t.Context(), identity)
}

// served returns the stores that a host on dir would serve with the cluster's data.
func served(t *testing.T, dir *datadir.Dir, stores ...*store) (uses string) {
	for _, s := range stores {
		if identity, err := storecheck.Admit(t.Context(), s.Keyspace, s.Backend, dir); err == nil && identity.ID != "" {
			if id, err := s.ImpliedID(t.Context()); id != "u" || identity.ID != "u" {
				t.Errorf("%s is served as cluster %s, with the data of %q (%v)", s.Use, identity.ID, id, err)
			}
			uses += s.Use
		}
	}
	return uses
}

func TestEveryInterruptionLeavesExactlyOneStore(t *testing.T) {
	// A failed run can still withdraw its fence, and a killed one can't.
	for _, killed := range []bool{false, true} {
		outcomes := map[string]int{}
		for at := int64(1); ; at++ {
			source, target, own, other := newSource(t), newStore("target"), newDir(t), newDir(t)
			var steps atomic.Int64
			step := func() error {
				if now := steps.Add(1); now == at || killed && now > at {
					return errCut
				}
				return nil
			}
			err := migrate(t, "first", own, source.with(step), target.with(step))
			if steps.Load() < at {
				check(t, err)
				break
			}
			before, winner := served(t, other, source, target), served(t, own, source, target)
			if winner != "source" && winner != "target" || served(t, other, source, target) != winner ||
				before != winner && (before != "" || !killed && winner == "source") {
				t.Fatalf("killed %t at step %d: the directory serves %q, and another host first served %q",
					killed, at, winner, before)
			}
			outcomes[winner]++
			if winner == "source" {
				check(t, migrate(t, "second", own, source, target))
			}
			if got := served(t, other, source, target); got != "target" {
				t.Fatalf("killed %t at step %d: in the end %q is served", killed, at, got)
			}
		}
		if outcomes["source"] < 8 || outcomes["target"] < 2 {
			t.Errorf("killed %t: the outcomes were %v", killed, outcomes)
		}
	}
}

func TestTwoDirectoriesCannotBothMigrateOneStore(t *testing.T) {
	source, first, second := newSource(t), newStore("first"), newStore("second")
	raced := false
	err := migrate(t, "a", newDir(t), source, first.with(func() error {
		if !raced {
			raced = true
			check(t, migrate(t, "b", newDir(t), source, second))
		}
		return nil
	}))
	if got := served(t, newDir(t), source, first, second); err == nil || got != "second" {
		t.Errorf("the slower run gave %v, and %q is served", err, got)
	}
}

func TestAWriterThatIgnoresTheFenceFailsTheMigration(t *testing.T) {
	source, target := newSource(t), newStore("target")
	err := migrate(t, "a", newDir(t), source, target.with(func() error {
		item, _, _ := source.Keyspace.Store.Get(t.Context(), namespaceKey)
		write := storage.Write{Key: item.Key, IfRevision: item.Revision, Value: item.Value}
		_, err := source.Keyspace.Store.Commit(t.Context(), write)
		return err
	}))
	if err == nil || !strings.Contains(err.Error(), "written in the source") || served(t, newDir(t), source, target) != "source" {
		t.Errorf("got %v, or the source was not given back", err)
	}
}

func TestAFullLocalStoreIsMigratedWithoutAFence(t *testing.T) {
	source, target, dir := newSource(t), newStore("target"), newDir(t)
	check(t, migrate(t, "a", dir, source.with(func() error { return storage.ErrFull }), target))
	if got := served(t, dir, source, target); got != "target" {
		t.Errorf("%q is served", got)
	}
}

func TestAnAdoptedSourceSupersedesItsTarget(t *testing.T) {
	source, target, own, other := newSource(t), newStore("target"), newDir(t), newDir(t)
	check(t, migrate(t, "a", own, source, target))
	_, err := target.adopt(t.Context(), other, adoption{Options: optionsFor(t, other), offered: keyOf(t, own)})
	check(t, err)
	if _, err := source.adopt(t.Context(), own, adoption{Options: optionsFor(t, own)}); err == nil || !strings.Contains(err.Error(), "--unfence") {
		t.Errorf("adopting a fenced store gave %v", err)
	}
	_, err = source.adopt(t.Context(), own, adoption{Options: optionsFor(t, own), unfence: true})
	check(t, err)
	if got := served(t, own, source, target) + served(t, other, source); got != "sourcesource" {
		t.Errorf("%q is served", got)
	}
	revision, _ := source.Revision(t.Context())
	if handedOut, _ := target.Revision(t.Context()); revision <= handedOut {
		t.Errorf("the source is at %d, and the target reached %d", revision, handedOut)
	}
}
