package crd

import (
	"context"
	"errors"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// group is the definitions of one API group, indexed so that a change looks at no others.
type group struct {
	members int
	// resources and kinds count the holders of each accepted name.
	resources, kinds map[string]int
	// unsettled holds those whose status needs a write now, or would if a name were freed.
	unsettled map[string]*definition
	// published holds, by version and then by name, those that discovery shows.
	published map[string]map[string]*definition
	// settling is true while a worker writes the group's statuses.
	settling bool
}

func newGroup() *group {
	return &group{
		resources: map[string]int{}, kinds: map[string]int{},
		unsettled: map[string]*definition{}, published: map[string]map[string]*definition{},
	}
}

// follow reads all definitions and then their changes, until that fails.
func (s *Service) follow(ctx context.Context) error {
	changes, err := s.collection.Watch(ctx, store.WatchQuery{InitialEvents: true})
	if err != nil {
		return err
	}
	defer changes.Close()
	listed := map[string]*definition{}
	revision, err := changes.Start(ctx, func(entry store.Entry) error {
		name, d, err := s.read(entry.Item, true)
		listed[name] = d
		return err
	})
	if err != nil {
		return err
	}
	for name := range s.byName { // Only this goroutine writes the map.
		if _, present := listed[name]; !present {
			listed[name] = nil
		}
	}
	s.advance(ctx, revision, listed)
	if !s.isSynced() {
		close(s.synced)
	}

	for {
		step, err := changes.Next(ctx, nil)
		if err != nil {
			return err
		}
		for i, change := range step.Changes {
			name, d := s.nameOf(change.Object.Key), (*definition)(nil)
			if change.Type != apiwatch.Deleted {
				if _, d, err = s.read(change.Object.Item, false); err != nil {
					return err
				}
			}
			revision := change.Object.Revision
			if i+1 < len(step.Changes) && step.Changes[i+1].Object.Revision == revision {
				revision-- // More of this revision is to come.
			}
			s.advance(ctx, revision, map[string]*definition{name: d})
		}
	}
}

func (s *Service) isSynced() bool {
	select {
	case <-s.synced:
		return true
	default:
		return false
	}
}

func (s *Service) nameOf(key string) string { return key[len(s.collection.KeyPrefix()):] }

// read gives a stand-in for an unreadable value, so that one bad definition stops no other. An item
// that is listed, unlike a change, may be of another history than the index: storage can have been rewound.
// It fails on a value that is closed, since no event would tell when that has opened.
func (s *Service) read(item storage.Item, listed bool) (string, *definition, error) {
	name := s.nameOf(item.Key)
	opened, err := s.collection.Open(item)
	if _, closed := errors.AsType[*store.ClosedError](err); closed {
		return name, nil, err
	}
	var object runtime.Object
	if err == nil {
		object, err = s.collection.DecodeOpened(opened)
	}
	if err != nil {
		s.options.Logger.Error("a definition can't be read, and its resources are not served",
			"name", name, "error", err)
		return name, s.standIn(name, err), nil
	}
	crd := object.(*apiextensions.CustomResourceDefinition)
	d, old := summarize(crd), s.byName[name]
	same := old != nil && old.UID == d.UID && old.Generation == d.Generation &&
		equality.Semantic.DeepEqual(old.Status.AcceptedNames, d.Status.AcceptedNames)
	if same && (!listed || old.serving.hasSpec(crd.Spec)) {
		d.serving = old.serving
		return name, d, nil
	}
	d.serving = s.newServing(d, loader(s.collection, opened))
	if same {
		d.serving.id += d.ResourceVersion // Or the documents of the lost spec would pass for current.
	}
	return name, d, nil
}

// advance moves the index to revision. A nil definition is one that is gone.
func (s *Service) advance(ctx context.Context, revision int64, changed map[string]*definition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.revision = revision
	for name, next := range changed {
		s.replace(ctx, name, s.byName[name], next)
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *Service) replace(ctx context.Context, name string, old, next *definition) {
	if old != nil {
		delete(s.byName, name)
		s.groups[old.Spec.Group].count(old, -1)
		if next == nil || next.serving != old.serving {
			old.serving.supersede(s.revision, next)
		}
	}
	if next != nil {
		s.byName[name] = next
		if s.groups[next.Spec.Group] == nil {
			s.groups[next.Spec.Group] = newGroup()
		}
		s.groups[next.Spec.Group].count(next, 1)
		if next.needsCleanup() && (old == nil || old.UID != next.UID || !old.needsCleanup()) {
			cleanUp := func() error { return s.cleanUp(ctx, next) }
			s.workers.Go(func() { s.keepTrying(ctx, "deleting the objects of "+name, cleanUp) })
		}
	}
	for _, d := range []*definition{old, next} {
		if d == nil || s.groups[d.Spec.Group] == nil {
			continue
		}
		g := s.groups[d.Spec.Group]
		s.publish(d, g)
		if g.members == 0 {
			delete(s.groups, d.Spec.Group)
		} else if len(g.unsettled) > 0 && !g.settling {
			g.settling = true
			settle := func() error { return s.settle(ctx, g) }
			s.workers.Go(func() { s.keepTrying(ctx, "writing the status of a definition", settle) })
		}
	}
}

// count adds a definition to the group, or with a delta of -1 takes it out.
func (g *group) count(d *definition, delta int) {
	g.members += delta
	accepted := d.Status.AcceptedNames
	tally(g.resources, delta, accepted.Plural, accepted.Singular)
	tally(g.resources, delta, accepted.ShortNames...)
	tally(g.kinds, delta, accepted.Kind, accepted.ListKind)

	delete(g.unsettled, d.Name)
	if delta > 0 && d.unreadable == nil && (!d.hasItsNames() || g.nextStatus(d) != nil) {
		g.unsettled[d.Name] = d
	}
	for _, v := range d.published() {
		if g.published[v.name] == nil {
			g.published[v.name] = map[string]*definition{}
		}
		g.published[v.name][d.Name] = d
		if delta < 0 {
			delete(g.published[v.name], d.Name)
		}
		if len(g.published[v.name]) == 0 {
			delete(g.published, v.name)
		}
	}
}

func tally(holders map[string]int, delta int, names ...string) {
	for _, name := range names {
		holders[name] += delta
		if holders[name] == 0 {
			delete(holders, name)
		}
	}
}
