package space

import (
	"slices"
	"sync"
)

// holds are the revisions that long reads are at.
type holds struct {
	mu        sync.Mutex
	revisions []int64
}

// Hold keeps this host from compacting past a revision, until release is called.
func (k *Keeper) Hold(revision int64) (release func()) {
	h := &k.holds
	h.mu.Lock()
	defer h.mu.Unlock()
	h.revisions = append(h.revisions, revision)
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		i := slices.Index(h.revisions, revision)
		h.revisions = slices.Delete(h.revisions, i, i+1)
	}
}

// limit returns how far a compaction to revision may go.
func (h *holds) limit(revision int64) int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, held := range h.revisions {
		revision = min(revision, held)
	}
	return revision
}
