package verbs

import (
	"errors"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	apiwatch "k8s.io/apimachinery/pkg/watch"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// tolerate goes on past an unreadable value in the way that the watcher asked for. It returns any
// other error, and that one unless the watcher is the host or a plugin, and has asked.
func (e *eventWriter) tolerate(kind apiwatch.EventType, err error) error {
	unreadable, isUnreadable := errors.AsType[*store.UnreadableError](err)
	if !isUnreadable {
		return store.InHistory(err)
	}
	policy := kube.UnreadablePolicyOf(e.r.URL.Query())
	if _, internal := identity.From(e.ctx); !internal || policy == kube.FailOnUnreadable {
		return err
	}
	if kind != apiwatch.Deleted {
		e.options.Logger.Error(
			"a stored value is damaged; delete it with ignoreStoreReadErrorWithClusterBreakingPotential", "error", err)
	}
	switch {
	case policy == kube.StandInForUnreadable:
		return e.sendStandIn(kind, unreadable)
	case kind == apiwatch.Modified:
		return e.sendStandIn(apiwatch.Deleted, unreadable) // Its last readable form must not stay in force.
	}
	return nil
}

func (e *eventWriter) sendStandIn(kind apiwatch.EventType, unreadable *store.UnreadableError) error {
	object := e.New()
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	path := strings.TrimPrefix(unreadable.Key, e.Stored.Collection().KeyPrefix())
	metadata.SetName(path)
	if namespace, name, ok := strings.Cut(path, "/"); ok && e.Namespaced {
		metadata.SetNamespace(namespace)
		metadata.SetName(name)
	}
	metadata.SetResourceVersion(strconv.FormatInt(unreadable.Revision, 10))
	metadata.SetAnnotations(map[string]string{kube.UnreadableAnnotation: unreadable.Error()})
	return e.sendWhole(kind, object)
}
