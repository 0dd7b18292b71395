package admission

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	clientinformers "k8s.io/client-go/informers"
	"k8s.io/client-go/tools/cache"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const unreadableIndex = "unreadable"

// restrictions is the caches of all objects that restrict writes. Each files the stand-ins of
// unreadable values by their namespace.
type restrictions []cache.Indexer

func watchRestrictions(factory clientinformers.SharedInformerFactory) (restrictions, error) {
	var all restrictions
	for _, resource := range informers.Restricting {
		informer, err := factory.ForResource(resource)
		if err != nil {
			return nil, err
		}
		err = informer.Informer().AddIndexers(cache.Indexers{unreadableIndex: standInNamespace})
		if err != nil {
			return nil, err
		}
		all = append(all, informer.Informer().GetIndexer())
	}
	return all, nil
}

func standInNamespace(cached any) ([]string, error) {
	if object, ok := cached.(metav1.Object); ok && unreadableCause(object) != "" {
		return []string{object.GetNamespace()}, nil
	}
	return nil, nil
}

func unreadableCause(object metav1.Object) string {
	return kube.UnreadableCause(object.GetUID(), object.GetAnnotations())
}

// check refuses a write that an unreadable object may forbid. The server's own are let through,
// or it could not become ready for the repair.
func (r restrictions) check(request admission.Attributes) error {
	if who := request.GetUserInfo(); who != nil && slices.Contains(who.GetGroups(), identity.Group) {
		return nil
	}
	scopes := []string{"", request.GetNamespace()}
	if request.GetNamespace() == "" || request.GetOperation() == admission.Delete {
		scopes = scopes[:1] // Quotas and limits allow any delete.
	}
	for _, indexer := range r {
		for _, scope := range scopes {
			found, err := indexer.ByIndex(unreadableIndex, scope)
			if err != nil {
				return err
			}
			if len(found) > 0 {
				return apierrors.NewInternalError(fmt.Errorf("admission can't judge this write: %s; "+
					"delete that object with ignoreStoreReadErrorWithClusterBreakingPotential",
					unreadableCause(found[0].(metav1.Object))))
			}
		}
	}
	return nil
}
