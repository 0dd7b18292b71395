package crd

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/klauspost/compress/s2"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// definition is one revision of a CustomResourceDefinition, small enough to keep thousands of. It
// does not change once it is in the index.
type definition struct {
	// The object holds only the names, the scope, the status and what identifies it.
	*apiextensions.CustomResourceDefinition
	revision int64
	versions []version
	// badCABundle keeps the definition from being established.
	badCABundle bool
	// reports is what the conditions that depend on this object alone should be.
	reports []condition
	// serving is shared by consecutive revisions that serve the same thing.
	serving *serving
	// unreadable is set if the stored value can't be decoded. The other fields are then a stand-in.
	unreadable error
}

type version struct {
	name                           string
	served, storage, status, scale bool
}

func revisionOf(object metav1.Object) int64 {
	revision, _ := strconv.ParseInt(object.GetResourceVersion(), 10, 64) // The store wrote it.
	return revision
}

func summarize(crd *apiextensions.CustomResourceDefinition) *definition {
	d := &definition{
		CustomResourceDefinition: &apiextensions.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{
				Name: crd.Name, UID: crd.UID, ResourceVersion: crd.ResourceVersion, Generation: crd.Generation,
				DeletionTimestamp: crd.DeletionTimestamp, Finalizers: crd.Finalizers,
			},
			Spec: apiextensions.CustomResourceDefinitionSpec{
				Group: crd.Spec.Group, Names: crd.Spec.Names, Scope: crd.Spec.Scope,
			},
			Status: crd.Status,
		},
		revision: revisionOf(crd), badCABundle: hasBadCABundle(crd), reports: reports(crd),
	}
	for _, declared := range crd.Spec.Versions {
		v := version{name: declared.Name, served: declared.Served, storage: declared.Storage}
		if subresources, _ := apiextensions.GetSubresourcesForVersion(crd, v.name); subresources != nil {
			v.status, v.scale = subresources.Status != nil, subresources.Scale != nil
		}
		d.versions = append(d.versions, v)
	}
	return d
}

// loader keeps a stored definition as compressed bytes, and decodes it anew for each caller. They
// are not sealed, since they may outlast their key.
func loader(collection *store.Collection, item store.Opened) func() (*apiextensions.CustomResourceDefinition, error) {
	key, revision, packed := item.Key, item.Revision, bytes.Clone(s2.Encode(nil, item.Value))
	return func() (*apiextensions.CustomResourceDefinition, error) {
		value, err := s2.Decode(nil, packed)
		if err != nil {
			return nil, err
		}
		object, err := collection.DecodeOpened(store.Opened{Key: key, Value: value, Revision: revision})
		if err != nil {
			return nil, err
		}
		return object.(*apiextensions.CustomResourceDefinition), nil
	}
}

func (d *definition) is(conditionType apiextensions.CustomResourceDefinitionConditionType) bool {
	return apiextensions.IsCRDConditionTrue(d.CustomResourceDefinition, conditionType)
}

func (d *definition) resource() schema.GroupResource {
	return schema.GroupResource{Group: d.Spec.Group, Resource: d.Spec.Names.Plural}
}

func (d *definition) namespaced() bool { return d.Spec.Scope == apiextensions.NamespaceScoped }

func (d *definition) terminating() bool {
	return d.DeletionTimestamp != nil || d.is(apiextensions.Terminating)
}

// overlapsBuiltin is true for the two built-in resources that are stored where custom ones of their
// names would be. Such a definition is never served, and its deletion removes no objects.
func (d *definition) overlapsBuiltin() bool {
	return d.Name == "customresourcedefinitions.apiextensions.k8s.io" || d.Name == "apiservices.apiregistration.k8s.io"
}

// serves returns the named version if requests may use it. d may be nil.
func (d *definition) serves(name string) (version, bool) {
	if d == nil || d.overlapsBuiltin() || !d.is(apiextensions.Established) && !d.is(apiextensions.NamesAccepted) {
		return version{}, false
	}
	found := slices.IndexFunc(d.versions, func(v version) bool { return v.name == name && v.served })
	if found < 0 {
		return version{}, false
	}
	return d.versions[found], true
}

func (v version) has(subresource string) bool {
	return subresource == "" || subresource == "status" && v.status || subresource == "scale" && v.scale
}

// published lists the versions that discovery shows. d may be nil.
func (d *definition) published() []version {
	if d == nil || d.overlapsBuiltin() || !d.is(apiextensions.Established) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(d.versions), func(v version) bool { return !v.served })
}
