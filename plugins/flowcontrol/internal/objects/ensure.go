package objects

import (
	"context"
	"slices"
	"strconv"

	api "k8s.io/api/flowcontrol/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

const asProducer = "?fieldManager=api-priority-and-fairness-config-producer-v1"

// write is one request that brings a stored object to what it should be.
type write struct {
	path string
	send func(ctx context.Context) error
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
	stored := byName(k.List())
	for i, builtIn := range slices.Concat(k.mandatory, k.suggested) {
		current, found := stored[builtIn.GetName()]
		delete(stored, builtIn.GetName())
		if !found {
			writes = append(writes, write{k.path(builtIn), func(ctx context.Context) error {
				return k.client.Create(ctx, k.collection+asProducer, builtIn)
			}})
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
			writes = append(writes, write{k.path(current), func(ctx context.Context) error {
				return k.client.Update(ctx, k.path(current)+asProducer, wanted)
			}})
		}
	}
	for _, other := range stored {
		ours, _ := strconv.ParseBool(other.GetAnnotations()[api.AutoUpdateAnnotationKey])
		if ours && other.GetDeletionTimestamp() == nil {
			unchanged := kube.Preconditions{ResourceVersion: other.GetResourceVersion()}
			writes = append(writes, write{k.path(other), func(ctx context.Context) error {
				return k.client.Delete(ctx, k.path(other), kube.DeleteOptions{Preconditions: unchanged})
			}})
		}
	}
	return writes
}

func annotate(object metav1.Object, ours bool) {
	meta := metav1.ObjectMeta{Annotations: object.GetAnnotations()}
	metav1.SetMetaDataAnnotation(&meta, api.AutoUpdateAnnotationKey, strconv.FormatBool(ours))
	object.SetAnnotations(meta.Annotations)
}
