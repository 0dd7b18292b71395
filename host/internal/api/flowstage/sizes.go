package flowstage

import (
	"hash/maphash"
	"net/http"
	"sync"

	"k8s.io/apiserver/pkg/endpoints/request"
)

// sizesKept bounds each of the two generations of remembered sizes.
const sizesKept = 4096

var listingSeed = maphash.MakeSeed()

// listing identifies what a list, or a watch's initial events, covers. It holds hashes because
// the text is the client's, and of any length.
type listing struct {
	exact uint64
	// whole is the same resource and namespace with no selector, which bounds a new selector.
	whole uint64
}

func listingOf(r *http.Request, info *request.RequestInfo) (listing, bool) {
	if !info.IsResourceRequest || info.Name != "" || info.Verb != "list" && info.Verb != "watch" {
		return listing{}, false
	}
	query := r.URL.Query()
	limit := query.Get("limit")
	if info.Verb == "watch" {
		version, initial := query.Get("resourceVersion"), query.Get("sendInitialEvents")
		if initial != "true" && (initial != "" || version != "" && version != "0") {
			return listing{}, false
		}
		limit = ""
	}
	hash := func(labels, fields string) uint64 {
		return maphash.Comparable(listingSeed, [...]string{
			info.APIGroup, info.Resource, info.Namespace, limit, labels, fields,
		})
	}
	return listing{exact: hash(query.Get("labelSelector"), query.Get("fieldSelector")), whole: hash("", "")}, true
}

// sizes remembers what listings last came to. Those not repeated for a generation are forgotten.
type sizes struct {
	mu          sync.Mutex
	recent, old map[uint64]int64
}

func (s *sizes) expect(l listing) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range [...]uint64{l.exact, l.whole} {
		if bytes, ok := s.recent[key]; ok {
			return bytes
		}
		if bytes, ok := s.old[key]; ok {
			return bytes
		}
	}
	return 0
}

func (s *sizes) record(l listing, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.recent == nil || len(s.recent) >= sizesKept {
		s.recent, s.old = map[uint64]int64{}, s.recent
	}
	s.recent[l.exact] = bytes
}
