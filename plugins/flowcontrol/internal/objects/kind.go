package objects

import (
	"maps"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

type object[T any] interface {
	kube.Object
	metav1.Object
	DeepCopy() T
}

// kind is a resource with its built-in objects.
type kind[T object[T]] struct {
	*kube.Mirror[T]
	client               *kube.Client
	collection           string
	mandatory, suggested []T
	// resetSpec gives an object the built-in spec.
	resetSpec func(object, builtIn T)

	// seen holds the names of the suggested objects that this process has seen stored. Only publish uses it.
	seen map[string]bool
	// published is the mirror's version at the last change. Only the mirror's listener uses it.
	published string
}

// newKind takes an unreadable object for absent.
func newKind[T object[T]](k *Keeper, resource string, mandatory, suggested []T, resetSpec func(T, T)) *kind[T] {
	own := &kind[T]{
		client: k.client, collection: "/apis/flowcontrol.apiserver.k8s.io/v1/" + resource,
		mandatory: mandatory, suggested: suggested, resetSpec: resetSpec, seen: map[string]bool{},
	}
	own.Mirror = kube.NewMirror(k.client, kube.Collection{Path: own.collection}, kube.MirrorOptions[T]{
		Unreadable: kube.OmitUnreadable, Backoff: retry.Backoff{Max: retryPause}, Logger: k.logger,
	})
	own.OnChange(func(_, _ T) {
		// A filling reports each of its objects at one version, and needs one new configuration.
		if version := own.Version(); version != own.published {
			own.published = version
			k.publish()
		}
	})
	return own
}

func (k *kind[T]) path(object T) string { return k.collection + "/" + url.PathEscape(object.GetName()) }

func byName[T kube.Object](objects []T) map[string]T {
	named := make(map[string]T, len(objects))
	for _, object := range objects {
		named[object.GetName()] = object
	}
	return named
}

// effective adds to the stored objects the mandatory ones that are missing, and the suggested ones
// that are yet to be made.
func (k *kind[T]) effective() []T {
	all := byName(slices.Concat(k.mandatory, k.List()))
	for _, object := range k.suggested {
		name := object.GetName()
		if _, stored := all[name]; stored {
			k.seen[name] = true
		} else if !k.seen[name] {
			all[name] = object
		}
	}
	return slices.Collect(maps.Values(all))
}
