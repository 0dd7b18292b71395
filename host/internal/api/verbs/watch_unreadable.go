package verbs

import (
	"errors"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// tolerate lets the host's own informers, and plugins that ask, go on past a value that can't be
// decoded. It returns any other error, and that one to any other watcher.
func (e *eventWriter) tolerate(kind apiwatch.EventType, err error) error {
	if err == nil {
		return nil
	}
	var unreadable *store.UnreadableError
	treatment := e.treatment()
	if !errors.As(err, &unreadable) || treatment == informers.Fail {
		return err
	}
	if kind != apiwatch.Deleted {
		e.options.Logger.Error("a stored value is damaged; delete it with ignoreStoreReadErrorWithClusterBreakingPotential", "error", err)
	}
	if treatment == informers.Omit {
		if kind != apiwatch.Modified {
			return nil
		}
		kind = apiwatch.Deleted // Its last readable form must not stay in force.
	}
	object := e.New()
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	name := strings.TrimPrefix(unreadable.Key, e.Stored.Collection().KeyPrefix())
	if namespace, rest, ok := strings.Cut(name, "/"); ok && e.Namespaced {
		metadata.SetNamespace(namespace)
		name = rest
	}
	metadata.SetName(name)
	metadata.SetResourceVersion(strconv.FormatInt(unreadable.Revision, 10))
	informers.MarkUnreadable(metadata, unreadable)
	return e.sendWhole(kind, object)
}

func (e *eventWriter) treatment() informers.Treatment {
	who, internal := identity.From(e.ctx)
	query, resource := e.r.URL.Query(), e.GroupVersionResource()
	switch {
	case !internal:
		return informers.Fail
	case query.Get("standInForUnreadable") == "true":
		// A plugin must ask: one that took a stand-in for an object, or for its end, could delete too much.
		return informers.StandIn
	case who.GetName() != identity.Host().GetName():
		return informers.Fail
	case resource.GroupResource().String() == "secrets" && query.Get("fieldSelector") == informers.BootstrapTokens:
		return informers.Omit
	}
	return informers.TreatmentOf(resource)
}
