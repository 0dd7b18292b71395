package history

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

// verify returns nil once etcd's history continues the one that has been shown, or has been moved past it.
func (g *Guard) verify(ctx context.Context) error {
	name, err := g.identify(ctx)
	if err != nil {
		return err
	}
	// Read in this order, the revision is at least the point's in any store that has lost nothing.
	point := g.witness.Recall(name)
	current, err := g.direct.Revision(ctx)
	if err != nil {
		return err
	}
	floor := point.Floor
	if point.Proved >= floor { // Otherwise the last rewind has yet to be dealt with.
		evidence, err := g.findBreak(ctx, point, current)
		if err != nil {
			return err
		}
		if evidence == "" {
			g.floor.Store(floor)
			return nil
		}
		if floor, err = g.floorAfter(ctx, point.Shown, current); err != nil {
			return err
		}
		g.witness.Rewound(current, floor, evidence)
	}
	g.floor.Store(floor)
	if err := g.raise(ctx, current, floor); err != nil {
		return err
	}
	g.noteChange(proof{revision: floor})
	return nil
}

// identify returns the name under which the witness remembers the store. A process accepts any store
// at first, since the host judges that. From then on the host relies on it to stay with that cluster.
func (g *Guard) identify(ctx context.Context) (string, error) {
	if g.network != nil {
		if err := g.network.Agree(ctx); err != nil {
			return "", err
		}
	}
	item, _, err := g.direct.Get(ctx, g.clusterKey)
	if err != nil {
		return "", err
	}
	const advice = "nothing in it has been changed. Bring back the right etcd, or restore a backup into this one"
	found := continuity.ClusterOf(item.Value)
	switch served := g.cluster.Load(); {
	case served == nil && found == "":
		return "", nil
	case served == nil || *served == found:
		g.cluster.Store(&found)
		return g.name + " of " + found, nil
	case found == "":
		return "", refusal{fmt.Errorf("etcd held cluster %q, and now holds none; %s", *served, advice)}
	default:
		return "", refusal{fmt.Errorf("etcd held cluster %q, and now holds cluster %q; %s", *served, found, advice)}
	}
}

// findBreak says how etcd contradicts the point, or nothing. What has been compacted contradicts nothing,
// and needs no jump: no watch can go on from there.
func (g *Guard) findBreak(ctx context.Context, point continuity.Point, current int64) (string, error) {
	if current < point.Shown {
		return "its revision is lower than it was", nil
	}
	last, known := decodeProof(point.Proof)
	if !known {
		return "", nil
	}
	holds, err := g.holds(ctx, last, point.Proved)
	if err == nil && holds {
		err = g.replay(ctx, last.revision, point.Proved, func(storage.Event) { holds = false })
	}
	switch {
	case err != nil && !errors.Is(err, storage.ErrCompacted):
		return "", err
	case holds:
		return "", nil
	}
	return fmt.Sprintf("its changes up to revision %d are others than they were", point.Proved), nil
}

// holds reports whether etcd may have made a change, and no other to that key up to a revision.
func (g *Guard) holds(ctx context.Context, change proof, upTo int64) (bool, error) {
	if change.key == "" {
		return true, nil
	}
	if !g.prefix.Contains(change.key) {
		upTo = change.revision // A proof is extended past the changes of such a key, as by another's compactor.
	}
	item, err := g.itemAt(ctx, change.key, upTo)
	if errors.Is(err, storage.ErrCompacted) {
		// The key may have changed since, but it can't have become older.
		item, _, err = g.direct.Get(ctx, change.key)
		if item.Revision == 0 || item.Revision > upTo {
			return true, err
		}
	}
	if err != nil {
		return false, err
	}
	if !change.deleted {
		return item.Revision == change.revision && crc32.ChecksumIEEE(item.Value) == change.sum, nil
	}
	if item.Revision != 0 {
		return false, nil
	}
	item, err = g.itemAt(ctx, change.key, change.revision-1)
	if errors.Is(err, storage.ErrCompacted) {
		return true, nil
	}
	return item.Revision != 0, err
}

func (g *Guard) itemAt(ctx context.Context, key string, revision int64) (item storage.Item, err error) {
	request := storage.RangeRequest{Span: storage.Single(key), Revision: revision}
	err = g.direct.Range(ctx, request, func(page storage.Page) error {
		if len(page.Items) > 0 {
			item = page.Items[0]
		}
		return nil
	})
	return item, err
}
