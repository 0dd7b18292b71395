package openapi

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/version"
	apiopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/util"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/groupversions"
)

var objectTypes = []string{runtime.ContentTypeJSON, runtime.ContentTypeYAML, runtime.ContentTypeProtobuf}

// section is the part of the API under one root path. It is one v3 document; v2 joins them all.
type section struct {
	// path has no leading slash.
	path string
	// groupVersion is set on sections that hold resources.
	groupVersion schema.GroupVersion
	// fingerprint is cheap, and changes whenever routes would within one build.
	fingerprint string
	routes      func() ([]common.Route, error)
}

// sectionsOf covers the built-in versions.
func sectionsOf(served *groupversions.Snapshot) []section {
	codeVersion := rootRoute("version", "getCodeVersion", "version", "get the version information for this server",
		version.Info{})
	codeVersion.consumes, codeVersion.produces = []string{jsonType}, []string{jsonType}
	sections := []section{
		singleRoute(codeVersion),
		singleRoute(rootRoute("api", "getCoreAPIVersions", "core", "get available API versions", metav1.APIVersions{})),
		singleRoute(rootRoute("apis", "getAPIVersions", "apis", "get available API versions", metav1.APIGroupList{})),
		singleRoute(issuerRoute(".well-known/openid-configuration", "Configuration", "WellKnown", jsonType,
			"configuration, also known as the 'OIDC discovery doc'")),
		singleRoute(issuerRoute("openid/v1/jwks", "Keyset", "openid", "application/jwk-set+json",
			"JSON Web Key Set (contains public token verification keys)")),
	}
	for _, group := range served.Groups {
		isBuiltin := func(v *groupversions.Entry) bool { return v.Builtin != nil }
		if group.Name != "" && slices.ContainsFunc(group.Versions, isBuiltin) {
			id, tag := "get"+identifier(group.Name, true)+"APIGroup", identifier(group.Name, false)
			root := rootRoute("apis/"+group.Name, id, tag, "get information of a group", metav1.APIGroup{})
			sections = append(sections, singleRoute(root))
		}
		for _, v := range group.Versions {
			if v.Builtin != nil {
				sections = append(sections, groupVersionSection(v.GroupVersion, v.Builtin.Resources))
			}
		}
	}
	return sections
}

func singleRoute(r *route) section {
	routes := func() ([]common.Route, error) { return []common.Route{r}, nil }
	return section{path: strings.Trim(r.path, "/"), routes: routes}
}

func rootRoute(path, id, tag, description string, answer util.OpenAPIModelNamer) *route {
	return &route{
		method: http.MethodGet, path: "/" + path + "/",
		id: id, tag: tag, description: description,
		consumes: objectTypes, produces: objectTypes,
		responses: responses(modelOf(answer), http.StatusOK),
	}
}

func issuerRoute(path, id, tag, mediaType, subject string) *route {
	return &route{
		method: http.MethodGet, path: "/" + path + "/",
		id: "getServiceAccountIssuerOpenID" + id, tag: tag, description: "get service account issuer OpenID " + subject,
		produces:  []string{mediaType},
		responses: []common.StatusCodeResponse{textResponse{}},
	}
}

func groupVersionSection(groupVersion schema.GroupVersion, resources []*catalog.Resource) section {
	names := namesOf(groupVersion)
	var fingerprint strings.Builder
	for _, resource := range resources {
		fmt.Fprintln(&fingerprint, resource.Path(), resource.Kind, resource.Namespaced, resource.Verbs(),
			resource.DocumentsDeleted)
	}
	routes := func() ([]common.Route, error) {
		id := "get" + names.id + "APIResources"
		all := []common.Route{rootRoute(names.path, id, names.tag, "get available resources", metav1.APIResourceList{})}
		for _, resource := range resources {
			described, err := describeResource(names, resource, parentKind(resource, resources))
			if err != nil {
				return nil, fmt.Errorf("%s: %w", resource.Path(), err)
			}
			all = append(all, described...)
		}
		return all, nil
	}
	return section{path: names.path, groupVersion: groupVersion, fingerprint: fingerprint.String(), routes: routes}
}

// parentKind is the kind that a resource's operations are named after: a subresource's is its parent's.
func parentKind(resource *catalog.Resource, siblings []*catalog.Resource) string {
	for _, sibling := range siblings {
		if sibling.Name == resource.Name && sibling.Subresource == "" {
			return sibling.Kind.Kind
		}
	}
	return resource.Kind.Kind
}

// versionNames writes a group version: "apis/apps/v1" in paths, "AppsV1" in operation ids, "apps_v1" in tags.
type versionNames struct {
	path, id, tag string
}

func namesOf(groupVersion schema.GroupVersion) versionNames {
	group, path := groupVersion.Group, "apis/"+groupVersion.String()
	if group == "" {
		group, path = "core", "api/"+groupVersion.Version
	}
	return versionNames{
		path: path,
		id:   identifier(group, true) + identifier(groupVersion.Version, true),
		tag:  identifier(group, false) + "_" + identifier(groupVersion.Version, false),
	}
}

func identifier(name string, capital bool) string {
	return apiopenapi.ToValidOperationID(strings.TrimSuffix(name, ".k8s.io"), capital)
}

func modelOf(sample util.OpenAPIModelNamer) model { return model(sample.OpenAPIModelName()) }

func responses(answer model, codes ...int) []common.StatusCodeResponse {
	all := make([]common.StatusCodeResponse, len(codes))
	for i, code := range codes {
		all[i] = response{code: code, message: http.StatusText(code), model: answer}
	}
	return all
}
