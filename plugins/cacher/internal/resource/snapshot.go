package resource

import (
	"slices"

	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// Snapshot is one Range's view of a resource. Taking it is quick; the work is left to Read.
type Snapshot struct {
	request  cache.RangeRequest
	revision int64
	// candidates files, under term, every object that the request can select.
	all, candidates tree
	term            string
	// undo holds what later events replaced, oldest first. An absent item has Revision 0.
	undo []storage.Item
}

// Snapshot returns request's view at a revision between the window's floor and the present.
func (r *Resource) Snapshot(request cache.RangeRequest, revision int64) *Snapshot {
	s := &Snapshot{request: request, revision: revision, all: r.objects.snapshot()}
	s.candidates = s.all
	if len(request.Labels)+len(request.Fields) > 0 {
		if narrowest, term := r.narrowest(&request); narrowest != r.objects {
			s.candidates, s.term = narrowest.snapshot(), term
		}
	}
	for _, later := range r.after(revision) {
		if request.Span.Contains(later.Key) {
			replaced := storage.Item{Key: later.Key, Value: later.Previous, Revision: later.PreviousRevision}
			s.undo = append(s.undo, replaced)
		}
	}
	return s
}

// rollBack files each old object as a candidate whatever its term, since Read judges them all.
func (s *Snapshot) rollBack() {
	for _, item := range slices.Backward(s.undo) {
		var old *object
		if item.Revision != 0 {
			old = &object{Item: item}
		}
		s.all.put("", item.Key, old)
		if s.candidates != s.all {
			s.candidates.put(s.term, item.Key, old)
		}
	}
	s.undo = nil
}

// Read yields the pages, as cache.Cache's Range does.
func (s *Snapshot) Read(yield func(cache.Page) error) (err error) {
	s.rollBack()
	span, page := s.request.Span, cache.Page{Revision: s.revision}
	var size, decided int64
	s.candidates.Ascend(entry{term: s.term, key: span.Start}, func(e entry) bool {
		if e.term != s.term || !span.Contains(e.key) {
			return false
		}
		selected, undecided := e.object.selectedBy(&s.request)
		if !selected {
			return true
		}
		if size >= messageBytes {
			if err = yield(page); err != nil {
				return false
			}
			page.Items, size = make([]cache.Item, 0, len(page.Items)), 0
		}
		item := cache.Item{Item: e.object.Item, Undecided: undecided}
		if s.request.Skim && !undecided {
			item = e.object.skimmed()
		}
		page.Items = append(page.Items, item)
		size += int64(overhead + len(item.Value))
		if undecided {
			return true
		}
		decided++
		if decided != s.request.Limit {
			return true
		}
		page.Remaining = int64(s.all.count("", span.After(e.key)))
		return false
	})
	if err != nil {
		return err
	}
	return yield(page)
}
