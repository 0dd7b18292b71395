package api

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
)

const (
	metadataType     = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	metadataListType = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// Resource is a collection of the API.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	Verbs      []string
}

// Builtin names a resource that is served at v1.
func Builtin(group, plural string, namespaced bool) Resource {
	return Resource{GroupVersionResource: schema.GroupVersionResource{Group: group, Version: "v1", Resource: plural}, Namespaced: namespaced}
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

// Object is the metadata of an object, as it was read.
type Object struct {
	Resource          Resource `json:"-"`
	metav1.ObjectMeta `json:"metadata"`
}

func (o *Object) path() string { return o.Resource.Path(o.Namespace, o.Name) }

// Metadata returns nil if the object does not exist.
func (c *Client) Metadata(ctx context.Context, resource Resource, namespace, name string) (*Object, error) {
	object := &Object{Resource: resource}
	if _, err := c.call(ctx, request{method: http.MethodGet, path: resource.Path(namespace, name), accept: metadataType}, object); err != nil {
		return nil, IgnoreAbsent(err, name)
	}
	return object, nil
}

// List returns the metadata of a collection, and its resource version.
func (c *Client) List(ctx context.Context, resource Resource, namespace string) (objects []*Object, version string, err error) {
	for next := ""; ; {
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []*Object       `json:"items"`
		}
		path := resource.Path(namespace, "") + "?limit=500&continue=" + url.QueryEscape(next)
		if _, err := c.call(ctx, request{method: http.MethodGet, path: path, accept: metadataListType}, &page); err != nil {
			return nil, "", err
		}
		for _, object := range page.Items {
			if object != nil {
				object.Resource, object.ManagedFields, object.Annotations = resource, nil, nil
				objects = append(objects, object)
			}
		}
		if next = page.Metadata.Continue; next == "" {
			return objects, page.Metadata.ResourceVersion, nil
		}
	}
}

// Watch reports a resource's changes after version, and returns why it could not go on.
func (c *Client) Watch(ctx context.Context, resource Resource, version string, changed func(object *Object, deleted bool)) error {
	path := resource.Path("", "") + "?watch=true&resourceVersion=" + url.QueryEscape(version)
	response, err := c.open(ctx, request{method: http.MethodGet, path: path, accept: metadataType})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	for events := json.NewDecoder(response.Body); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object Object          `json:"object"`
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type != watch.Added && event.Type != watch.Modified && event.Type != watch.Deleted {
			return fmt.Errorf("the watch sent an event of type %q", event.Type)
		}
		event.Object.Resource = resource
		changed(&event.Object, event.Type == watch.Deleted)
	}
}

// Delete fails with a conflict unless the object is still as it was read.
func (c *Client) Delete(ctx context.Context, object *Object, policy metav1.DeletionPropagation) error {
	options := metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:     &metav1.Preconditions{UID: &object.UID, ResourceVersion: &object.ResourceVersion},
		PropagationPolicy: &policy,
	}
	return IgnoreAbsent(c.send(ctx, http.MethodDelete, object.path(), jsonType, options), object.Name)
}

// SetOwners fails with a conflict unless the object is still as it was read.
func (c *Client) SetOwners(ctx context.Context, object *Object, owners []metav1.OwnerReference) error {
	return c.setMetadata(ctx, object, "ownerReferences", owners)
}

// RemoveFinalizer fails with a conflict unless the object is still as it was read.
func (c *Client) RemoveFinalizer(ctx context.Context, object *Object, finalizer string) error {
	return c.setMetadata(ctx, object, "finalizers", slices.DeleteFunc(slices.Clone(object.Finalizers), func(f string) bool { return f == finalizer }))
}

func (c *Client) setMetadata(ctx context.Context, object *Object, field string, value any) error {
	patch := map[string]map[string]any{"metadata": {"resourceVersion": object.ResourceVersion, field: value}}
	return IgnoreAbsent(c.send(ctx, http.MethodPatch, object.path(), "application/merge-patch+json", patch), object.Name)
}

// Awaits reports whether the object is being deleted and has the finalizer. A nil one is not.
func (o *Object) Awaits(finalizer string) bool {
	return o != nil && o.DeletionTimestamp != nil && slices.Contains(o.Finalizers, finalizer)
}
