package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// Object is a pointer to a struct that embeds [Metadata] or Kubernetes' ObjectMeta.
type Object interface {
	comparable
	GetNamespace() string
	GetName() string
	GetResourceVersion() string
}

// Metadata is the commonly read part of an object's metadata. Embed it with the tag `json:"metadata"`.
type Metadata struct {
	Namespace       string            `json:"namespace,omitempty"`
	Name            string            `json:"name,omitempty"`
	UID             string            `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
}

// GetNamespace implements Object.
func (m *Metadata) GetNamespace() string { return m.Namespace }

// GetName implements Object.
func (m *Metadata) GetName() string { return m.Name }

// GetResourceVersion implements Object.
func (m *Metadata) GetResourceVersion() string { return m.ResourceVersion }

// Collection chooses objects of one resource.
type Collection struct {
	// Path is such as /api/v1/pods or /apis/apps/v1/namespaces/default/deployments. It has no query.
	Path string
	// The selectors are written as for kubectl.
	LabelSelector, FieldSelector string
	// MetadataOnly asks the server to leave out all else. An extension server may send it anyway.
	MetadataOnly bool
}

// request adds the selectors to query. metadataKind is the answer's kind under MetadataOnly.
func (c Collection) request(query url.Values, metadataKind string) Request {
	if c.LabelSelector != "" {
		query.Set("labelSelector", c.LabelSelector)
	}
	if c.FieldSelector != "" {
		query.Set("fieldSelector", c.FieldSelector)
	}
	request := Request{Path: c.Path + "?" + query.Encode()}
	if c.MetadataOnly {
		request.Header = http.Header{"Accept": {jsonType + ";as=" + metadataKind + ";g=meta.k8s.io;v=v1," + jsonType}}
	}
	return request
}

// List calls visit for each current object, and returns the list's resource version. It holds one page at a
// time, so it may fail after some calls.
func List[T Object](ctx context.Context, client *Client, collection Collection, visit func(T)) (string, error) {
	var null T
	for query := (url.Values{"limit": {"500"}}); ; {
		var page struct {
			Metadata struct {
				ResourceVersion string `json:"resourceVersion"`
				Continue        string `json:"continue"`
			} `json:"metadata"`
			Items []T `json:"items"`
		}
		if _, err := client.Do(ctx, collection.request(query, "PartialObjectMetadataList"), &page); err != nil {
			return "", err
		}
		for _, object := range page.Items {
			if object != null {
				visit(object)
			}
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		query.Set("continue", page.Metadata.Continue)
	}
}

// The types of a watch's events.
const added, modified, deleted, bookmark, failed = "ADDED", "MODIFIED", "DELETED", "BOOKMARK", "ERROR"

type event[T Object] struct {
	kind   string
	object T
	// endsInitial marks the bookmark that follows the objects with which a watch began.
	endsInitial bool
}

// watch is an open stream of events.
type watch[T Object] struct {
	body   io.Closer
	events *json.Decoder
}

func openWatch[T Object](ctx context.Context, c *Client, collection Collection, query url.Values) (*watch[T], error) {
	query.Set("watch", "true")
	response, err := c.open(ctx, collection.request(query, "PartialObjectMetadata")) //nolint:bodyclose // close does.
	if err != nil {
		return nil, err
	}
	return &watch[T]{body: response.Body, events: json.NewDecoder(response.Body)}, nil
}

func (w *watch[T]) close() { _ = w.body.Close() } // It was only read.

// next returns the server's error event as a *Status.
func (w *watch[T]) next() (event[T], error) {
	var sent struct {
		Type   string          `json:"type"`
		Object json.RawMessage `json:"object"`
	}
	var none event[T]
	if err := w.events.Decode(&sent); err != nil {
		return none, fmt.Errorf("the watch has ended: %w", err)
	}
	next := event[T]{kind: sent.Type}
	switch sent.Type {
	case added, modified, deleted:
	case bookmark:
		var mark struct {
			Metadata Metadata `json:"metadata"`
		}
		if err := decode(sent.Object, &mark); err != nil {
			return none, err
		}
		next.endsInitial = mark.Metadata.Annotations["k8s.io/initial-events-end"] == "true"
	case failed:
		status := &Status{}
		return none, errors.Join(decode(sent.Object, status), status)
	default:
		return none, fmt.Errorf("the watch sent an event of type %q", sent.Type)
	}
	if err := decode(sent.Object, &next.object); err != nil {
		return none, err
	}
	if next.object == none.object {
		return none, errors.New("the watch sent an event with no object")
	}
	return next, nil
}
