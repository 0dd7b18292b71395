// Package api adds to the SDK's client what the controllers need: discovery, and reads and writes of any
// object's metadata. Every read is a current one.
package api

import (
	"context"
	"net/http"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// Parallelism is how many requests one piece of work has in flight.
const Parallelism = 8

// Client calls the host's internal socket.
type Client struct{ *kube.Client }

// New connects with the first request.
func New(access plugin.API) *Client { return &Client{kube.NewClient(access, "bulkhead-controllers")} }

const metadataType = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

// Resource is a collection of the API.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	Verbs      []string
}

// Builtin names a resource that is served at v1.
func Builtin(group, plural string, namespaced bool) Resource {
	return Resource{
		GroupVersionResource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural},
		Namespaced:           namespaced,
	}
}

// GroupKind is what the resource holds.
func (r Resource) GroupKind() schema.GroupKind { return schema.GroupKind{Group: r.Group, Kind: r.Kind} }

// Supports reports whether discovery lists all the verbs.
func (r Resource) Supports(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(r.Verbs, verb) })
}

// Path leads to an object or, with no name, to a collection. An empty namespace means all.
func (r Resource) Path(namespace, name string) string {
	path := "/apis/" + r.Group + "/" + r.Version
	if r.Group == "" {
		path = "/api/" + r.Version
	}
	if r.Namespaced && namespace != "" {
		path += "/namespaces/" + url.PathEscape(namespace)
	}
	path += "/" + r.Resource
	if name != "" {
		path += "/" + url.PathEscape(name)
	}
	return path
}

// Collection chooses the metadata of the objects in a namespace, or in all if that is empty.
func (r Resource) Collection(namespace string) kube.Collection {
	return kube.Collection{Path: r.Path(namespace, ""), MetadataOnly: true}
}

// Adopt notes where an object of a list or watch was read, and drops the large fields that no controller reads.
func (r Resource) Adopt(o *Object) {
	o.Resource, o.ManagedFields, o.Annotations, o.Labels = r, nil, nil, nil
}

// Object is the metadata of an object, as it was read.
type Object struct {
	Resource          Resource `json:"-"`
	metav1.ObjectMeta `json:"metadata"`
}

func (o *Object) path() string { return o.Resource.Path(o.Namespace, o.Name) }

// Find returns a whole object, or nil if it does not exist.
func Find[T any](ctx context.Context, client *Client, resource Resource, namespace, name string) (*T, error) {
	var object T
	if err := client.Get(ctx, resource.Path(namespace, name), &object); err != nil {
		return nil, kube.IgnoreAbsent(err, name)
	}
	return &object, nil
}

// Metadata returns nil if the object does not exist.
func (c *Client) Metadata(ctx context.Context, resource Resource, namespace, name string) (*Object, error) {
	object := &Object{Resource: resource}
	request := kube.Request{Path: resource.Path(namespace, name), Header: http.Header{"Accept": {metadataType}}}
	if _, err := c.Do(ctx, request, object); err != nil {
		return nil, kube.IgnoreAbsent(err, name)
	}
	return object, nil
}

// List returns the metadata of a collection.
func (c *Client) List(ctx context.Context, resource Resource, namespace string) ([]*Object, error) {
	var objects []*Object
	_, err := kube.List(ctx, c.Client, resource.Collection(namespace), func(object *Object) {
		resource.Adopt(object)
		objects = append(objects, object)
	})
	if err != nil {
		return nil, err
	}
	return objects, nil
}

// DeleteUnchanged fails with a conflict unless the object is still as it was read.
func (c *Client) DeleteUnchanged(ctx context.Context, object *Object, policy metav1.DeletionPropagation) error {
	options := kube.DeleteOptions{
		Preconditions:     kube.Preconditions{UID: string(object.UID), ResourceVersion: object.ResourceVersion},
		PropagationPolicy: string(policy),
	}
	return kube.IgnoreAbsent(c.Delete(ctx, object.path(), options), object.Name)
}

// SetOwners fails with a conflict unless the object is still as it was read.
func (c *Client) SetOwners(ctx context.Context, object *Object, owners []metav1.OwnerReference) error {
	return c.setMetadata(ctx, object, "ownerReferences", owners)
}

// RemoveFinalizer fails with a conflict unless the object is still as it was read.
func (c *Client) RemoveFinalizer(ctx context.Context, object *Object, finalizer string) error {
	others := slices.DeleteFunc(slices.Clone(object.Finalizers), func(f string) bool { return f == finalizer })
	return c.setMetadata(ctx, object, "finalizers", others)
}

func (c *Client) setMetadata(ctx context.Context, object *Object, field string, value any) error {
	patch := map[string]map[string]any{"metadata": {"resourceVersion": object.ResourceVersion, field: value}}
	return kube.IgnoreAbsent(c.Patch(ctx, object.path(), patch), object.Name)
}

// Awaits reports whether the object is being deleted and has the finalizer. A nil one is not.
func (o *Object) Awaits(finalizer string) bool {
	return o != nil && o.DeletionTimestamp != nil && slices.Contains(o.Finalizers, finalizer)
}
