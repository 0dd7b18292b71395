package groupversions

import (
	"cmp"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
)

// View is the directory as one list of delegates serves it.
type View struct {
	directory *Directory
	sources   []string
	// The directory's lock guards these.
	changes  uint64
	snapshot *Snapshot
}

// View shows the named sources only. Where several have one group version, the first wins, as it
// does for requests.
func (d *Directory) View(sources []string) *View { return &View{directory: d, sources: sources} }

// Snapshot is a view at one moment, in discovery order. It is immutable.
type Snapshot struct{ Groups []Group }

// Group is an API group and its versions, the preferred one first.
type Group struct {
	Name     string
	Versions []*Entry
}

// Snapshot returns the same pointer until the directory changes.
func (v *View) Snapshot() *Snapshot {
	v.directory.mu.Lock()
	defer v.directory.mu.Unlock()
	if v.snapshot == nil || v.changes != v.directory.changes {
		v.snapshot, v.changes = v.merge(), v.directory.changes
	}
	return v.snapshot
}

func (v *View) merge() *Snapshot {
	ranking := map[schema.GroupVersion]*Entry{}
	shown := map[schema.GroupVersion]bool{}
	versions, priority := map[string][]*Entry{}, map[string]int32{}
	for _, source := range v.sources {
		for name, entry := range v.directory.sources[source] {
			ranking[name] = cmp.Or(ranking[name], entry)
			if shown[name] || entry.Discovery == nil && entry.Builtin == nil {
				continue
			}
			shown[name] = true
			versions[name.Group] = append(versions[name.Group], entry)
			priority[name.Group] = max(priority[name.Group], ranking[name].GroupPriority)
		}
	}
	snapshot := &Snapshot{}
	for name, entries := range versions {
		slices.SortFunc(entries, func(a, b *Entry) int {
			return cmp.Or(cmp.Compare(ranking[b.GroupVersion].VersionPriority, ranking[a.GroupVersion].VersionPriority),
				version.CompareKubeAwareVersionStrings(b.Version, a.Version))
		})
		snapshot.Groups = append(snapshot.Groups, Group{Name: name, Versions: entries})
	}
	slices.SortFunc(snapshot.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(priority[b.Name], priority[a.Name]), strings.Compare(a.Name, b.Name))
	})
	return snapshot
}

// Derive returns a function that gives what build makes of the view's current snapshot. build runs
// once for each snapshot that is asked about, and gets its last result (at first, zero) to reuse.
func Derive[T any](view *View, build func(snapshot *Snapshot, previous T) T) func() T {
	var (
		mu      sync.Mutex
		source  *Snapshot
		derived T
	)
	return func() T {
		mu.Lock()
		defer mu.Unlock()
		if current := view.Snapshot(); current != source {
			source, derived = current, build(current, derived)
		}
		return derived
	}
}
