package encode

import (
	"context"
	"fmt"
	"hash/maphash"
	"runtime"
	"runtime/debug"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

const (
	// A list with fewer stored bytes than shortBytes is joined from bodies, and any other from runs.
	shortBytes = 64 << 10
	// One key in runLength ends a run. Since the keys decide, and not their positions, adding or
	// removing an object changes one run and leaves the others as the memo has them.
	runLength = 48
	// runBytes of stored values end a run early.
	runBytes = 512 << 10
	// maxBuilders bounds the runs that one list has under way.
	maxBuilders = 4
)

// stretch is consecutive items of a list, with what goes between them.
type stretch struct {
	respond.Part
	// shared is true if the memo holds the part too.
	shared   bool
	firstKey string
	count    int
}

type built struct {
	stretch
	err error
	// panicked is raised again in the request's goroutine.
	panicked string
}

type scanner struct {
	memo  *Memo
	form  *Form
	fill  filler
	yield func(stretch) error

	// waiting holds the entries since the last run, and size their stored bytes.
	waiting []store.Entry
	size    int
	long    bool
	// underWay holds the runs that have not been yielded, in order.
	underWay []chan built
	// shared counts the runs that the memo holds, and unshared those that it had no room for.
	shared, unshared int
}

// scan yields the listing's items in order, and returns its metadata.
func (m *Memo) scan(
	ctx context.Context, form *Form, listing *store.Listing, yield func(stretch) error,
) (metav1.ListMeta, error) {
	fill := func(entries []*store.Entry) error { return listing.Fill(ctx, entries) }
	s := scanner{memo: m, form: form, yield: yield, fill: fill}
	if form.hasRuns.Load() {
		listing.OmitValues()
	}
	metadata, err := listing.Scan(ctx, s.add)
	switch {
	case err != nil:
	case !s.long:
		err = s.yieldShort()
	default:
		err = s.endRun()
		if err == nil {
			err = s.drain(0)
		}
		form.hasRuns.Store(s.shared > s.unshared)
	}
	return metadata, err
}

func (s *scanner) add(entry store.Entry) error {
	s.waiting, s.size = append(s.waiting, entry), s.size+entry.Size()
	if s.long {
		if s.size >= runBytes || maphash.String(digestSeed, entry.Key)%runLength == 0 {
			return s.endRun()
		}
		return nil
	}
	if s.size < shortBytes {
		return nil
	}
	seen := s.waiting
	s.long, s.waiting, s.size = true, nil, 0
	for _, entry := range seen {
		if err := s.add(entry); err != nil {
			return err
		}
	}
	return nil
}

func (s *scanner) yieldShort() error {
	if len(s.waiting) == 0 {
		return nil
	}
	bodies, err := s.memo.gather(s.form, s.waiting, func(int) bool { return false }, s.fill)
	if err != nil {
		return err
	}
	joined := make([]byte, 0, 2*s.size)
	for i, body := range bodies {
		if body == nil {
			if body, err = s.memo.ListedBody(s.form, s.waiting[i]); err != nil {
				return err
			}
		}
		joined = append(s.form.appendItemHead(joined, i, len(body)), body...)
	}
	return s.yield(stretch{Part: respond.Plain(joined), firstKey: s.waiting[0].Key, count: len(s.waiting)})
}

func (s *scanner) endRun() error {
	if len(s.waiting) == 0 {
		return nil
	}
	w := s.memo.want(s.form, s.waiting)
	s.waiting, s.size = make([]store.Entry, 0, runLength), 0
	result := make(chan built, 1)
	s.underWay = append(s.underWay, result)
	switch {
	case w.remembered():
		result <- built{stretch: w.stretch(w.earlier.part, true)}
	case slices.ContainsFunc(w.entries, store.Entry.Batched):
		s.build(w, result)
	default:
		go s.build(w, result)
	}
	return s.drain(min(runtime.GOMAXPROCS(0)+1, maxBuilders))
}

// build may run outside the request's goroutine, where a panic would end the whole server.
func (s *scanner) build(w *wanted, result chan<- built) {
	defer func() {
		if cause := recover(); cause != nil {
			result <- built{panicked: fmt.Sprintf("%v\n%s", cause, debug.Stack())}
		}
	}()
	next, err := s.memo.build(w, s.fill)
	result <- built{stretch: next, err: err}
}

// drain yields runs until at most left are under way.
func (s *scanner) drain(left int) error {
	for len(s.underWay) > left {
		next := <-s.underWay[0]
		s.underWay = s.underWay[1:]
		if next.panicked != "" {
			panic(next.panicked)
		}
		if next.shared {
			s.shared++
		} else {
			s.unshared++
		}
		if next.err == nil {
			next.err = s.yield(next.stretch)
		}
		if next.err != nil {
			return next.err
		}
	}
	return nil
}
