package history

import (
	"context"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/store"
)

// Watch implements store.Etcd.
func (g *Guard) Watch(ctx context.Context, span store.Keys, startRevision int64) (store.Stream, error) {
	s := &stream{guard: g, ctx: ctx, span: span, after: startRevision - 1}
	if err := s.open(); err != nil {
		return nil, err
	}
	return s, nil
}

// stream is opened again after each check: what it still holds may be of a history that has been lost since.
type stream struct {
	store.Stream
	guard *Guard
	ctx   context.Context
	span  store.Keys
	after int64

	opened *check
	hangUp context.CancelFunc
}

func (s *stream) open() error {
	g := s.guard
	for {
		c, err := g.passed(s.ctx)
		if err != nil {
			return err
		}
		if g.lost(s.after) {
			return rpctypes.ErrGRPCCompacted
		}
		ctx, hangUp := context.WithCancel(g.during(s.ctx, c))
		source, err := g.etcd.Watch(ctx, s.span, s.after+1)
		if err == nil {
			s.Stream, s.opened, s.hangUp = source, c, hangUp
			return nil
		}
		hangUp()
		if !g.outdated(c) {
			return err
		}
	}
}

func (s *stream) Wait(wake <-chan struct{}) (store.Update, error) {
	g := s.guard
	update, err := s.Stream.Wait(wake)
	switch {
	case err != nil:
		return store.Update{}, err
	case g.network != nil && g.outdated(s.opened):
		s.hangUp()
		return store.Update{}, s.open()
	case len(update.Events) > 0:
		last := update.Events[len(update.Events)-1]
		if last.Revision > g.witness.Proved() {
			g.noteChange(proofOfEvent(last))
		}
		s.after = max(s.after, last.Revision)
	case update.Progress > 0:
		g.noteRevision(update.Progress)
		s.after = max(s.after, update.Progress)
	}
	return update, nil
}
