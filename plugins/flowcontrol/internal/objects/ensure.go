package objects

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	api "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const asProducer = "?fieldManager=api-priority-and-fairness-config-producer-v1"

// write is one request that brings a stored object to what it should be.
type write func(ctx context.Context) error

func newWrite[Body any](c *client, method, path string, body Body) write {
	return func(ctx context.Context) error {
		_, err := exchange[struct{}](ctx, c, method, path, &body)
		if lostRace(err) {
			return nil
		}
		return err
	}
}

type object[T any] interface {
	metav1.Object
	DeepCopy() T
}

// kind is a resource with its built-in objects.
type kind[T object[T]] struct {
	*mirror[T]
	mandatory, suggested []T
	// resetSpec gives an object the built-in spec.
	resetSpec func(object, builtIn T)
}

func resetSchema(schema, builtIn *api.FlowSchema) { schema.Spec = builtIn.Spec }

// resetLevel leaves the exempt level's shares and lending, which are the operator's to set.
func resetLevel(level, builtIn *api.PriorityLevelConfiguration) {
	if builtIn.Spec.Exempt == nil || level.Spec.Exempt == nil {
		level.Spec = builtIn.Spec
	}
}

// repairs lists the writes that the built-in objects need. A suggested object is the server's only
// while its annotation says so. An object that carries that annotation and is no longer built in goes.
func (k *kind[T]) repairs() []write {
	var writes []write
	stored := k.stored()
	for i, builtIn := range slices.Concat(k.mandatory, k.suggested) {
		current, found := stored[builtIn.GetName()]
		delete(stored, builtIn.GetName())
		if !found {
			writes = append(writes, newWrite(k.client, http.MethodPost, k.resource+asProducer, builtIn))
			continue
		}
		ours, err := strconv.ParseBool(current.GetAnnotations()[api.AutoUpdateAnnotationKey])
		wanted := current.DeepCopy()
		if mandatory := i < len(k.mandatory); err != nil || mandatory && !ours {
			ours = mandatory || current.GetGeneration() == 1
			annotate(wanted, ours)
		}
		if ours {
			k.resetSpec(wanted, builtIn)
		}
		if !equality.Semantic.DeepEqual(wanted, current) {
			writes = append(writes, newWrite(k.client, http.MethodPut, k.path(current)+asProducer, wanted))
		}
	}
	for _, other := range stored {
		if ours, _ := strconv.ParseBool(other.GetAnnotations()[api.AutoUpdateAnnotationKey]); ours && other.GetDeletionTimestamp() == nil {
			writes = append(writes, newWrite(k.client, http.MethodDelete, k.path(other), metav1.NewRVDeletionPrecondition(other.GetResourceVersion())))
		}
	}
	return writes
}

func (k *kind[T]) path(object T) string { return k.resource + "/" + url.PathEscape(object.GetName()) }

func annotate(object metav1.Object, ours bool) {
	meta := metav1.ObjectMeta{Annotations: object.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&meta, api.AutoUpdateAnnotationKey, strconv.FormatBool(ours))
	object.SetAnnotations(meta.Annotations)
}
