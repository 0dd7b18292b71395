package backend

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

const aggregatedType = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

// discover returns the API's resources in the aggregated form. Where the server does not offer
// that, they are converted from plain, its APIResourceList.
func (b *Backend) discover(ctx context.Context, plain []byte) (json.RawMessage, error) {
	got, err := b.get(ctx, prober, "/apis", http.Header{"Accept": {aggregatedType}}, discoveryTimeout)
	if err != nil {
		return nil, err
	}
	var list struct {
		Kind  string
		Items []struct {
			Metadata struct{ Name string }
			Versions []struct {
				Version   string
				Resources json.RawMessage
			}
		}
	}
	if got.code == http.StatusOK && json.Unmarshal(got.body, &list) == nil && list.Kind == "APIGroupDiscoveryList" {
		for _, group := range list.Items {
			for _, version := range group.Versions {
				if group.Metadata.Name == b.spec.Group && version.Version == b.spec.Version {
					return version.Resources, nil
				}
			}
		}
	}
	return aggregate(plain)
}

type kind struct {
	Group   string `json:"group"`
	Version string `json:"version"`
	Kind    string `json:"kind"`
}

type resource struct {
	Resource     string        `json:"resource"`
	ResponseKind kind          `json:"responseKind"`
	Scope        string        `json:"scope"`
	Singular     string        `json:"singularResource"`
	Verbs        []string      `json:"verbs"`
	ShortNames   []string      `json:"shortNames,omitempty"`
	Categories   []string      `json:"categories,omitempty"`
	Subresources []subresource `json:"subresources,omitempty"`
}

type subresource struct {
	Subresource  string   `json:"subresource"`
	ResponseKind kind     `json:"responseKind"`
	Verbs        []string `json:"verbs"`
}

// aggregate gives a subresource whose parent is not listed a parent with no kind and no verbs.
func aggregate(plain []byte) (json.RawMessage, error) {
	var list struct {
		Resources []struct {
			kind
			Name, SingularName            string
			Namespaced                    bool
			Verbs, ShortNames, Categories []string
		}
	}
	if err := json.Unmarshal(plain, &list); err != nil {
		return nil, fmt.Errorf("reading the APIResourceList: %w", err)
	}
	var resources []*resource
	byName := map[string]*resource{}
	for _, entry := range list.Resources {
		name, below, nested := strings.Cut(entry.Name, "/")
		parent := byName[name]
		if parent == nil {
			parent = &resource{Resource: name, Scope: "Cluster"}
			if entry.Namespaced {
				parent.Scope = "Namespaced"
			}
			byName[name], resources = parent, append(resources, parent)
		}
		if nested {
			parent.Subresources = append(parent.Subresources, subresource{below, entry.kind, entry.Verbs})
			continue
		}
		parent.ResponseKind, parent.Singular, parent.Verbs = entry.kind, entry.SingularName, entry.Verbs
		parent.ShortNames, parent.Categories = entry.ShortNames, entry.Categories
	}
	return json.Marshal(resources)
}
