package openapi

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	apiopenapi "k8s.io/apiserver/pkg/endpoints/openapi"
	baseversion "k8s.io/component-base/version"
	builder2 "k8s.io/kube-openapi/pkg/builder"
	"k8s.io/kube-openapi/pkg/builder3"
	"k8s.io/kube-openapi/pkg/common"
	handler2 "k8s.io/kube-openapi/pkg/handler"
	"k8s.io/kube-openapi/pkg/spec3"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

const (
	kindExtension   = "x-kubernetes-group-version-kind"
	actionExtension = "x-kubernetes-action"
	bearerScheme    = "BearerToken"
)

var v2Protobuf = handler2.ToProtoBinary

// builder turns sections into JSON documents. It keeps nothing from one build to the next.
type builder struct {
	// oneAtATime bounds memory: each build makes a copy of all the definitions.
	oneAtATime  sync.Mutex
	definitions common.GetOpenAPIDefinitions
	scheme      *runtime.Scheme
}

func (b *builder) v2(sections []section) ([]byte, error) {
	b.oneAtATime.Lock()
	defer b.oneAtATime.Unlock()

	containers, err := containersOf(sections...)
	if err != nil {
		return nil, err
	}
	unauthorized := spec.Response{ResponseProps: spec.ResponseProps{Description: "Unauthorized"}}
	document, err := builder2.BuildOpenAPISpecFromRoutes(containers, &common.Config{
		Info:                           info(),
		ProtocolList:                   []string{"https"},
		CommonResponses:                map[int]spec.Response{http.StatusUnauthorized: unauthorized},
		GetDefinitions:                 b.definitions,
		GetDefinitionName:              apiopenapi.NewDefinitionNamer(b.scheme).GetDefinitionName,
		GetOperationIDAndTagsFromRoute: operationIDAndTags,
		DefaultSecurity:                []map[string][]string{{bearerScheme: {}}},
		SecurityDefinitions: &spec.SecurityDefinitions{bearerScheme: {SecuritySchemeProps: spec.SecuritySchemeProps{
			Type: "apiKey", Name: "authorization", In: "header", Description: "Bearer Token authentication",
		}}},
	})
	if err != nil {
		return nil, err
	}
	document.Definitions = handler2.PruneDefaults(document.Definitions)
	return document.MarshalJSON()
}

func (b *builder) v3(s section) ([]byte, error) {
	b.oneAtATime.Lock()
	defer b.oneAtATime.Unlock()

	containers, err := containersOf(s)
	if err != nil {
		return nil, err
	}
	unauthorized := &spec3.Response{ResponseProps: spec3.ResponseProps{Description: "Unauthorized"}}
	document, err := builder3.BuildOpenAPISpecFromRoutes(containers, &common.OpenAPIV3Config{
		Info:                           info(),
		CommonResponses:                map[int]*spec3.Response{http.StatusUnauthorized: unauthorized},
		GetDefinitions:                 b.definitions,
		GetDefinitionName:              apiopenapi.NewDefinitionNamer(b.scheme).GetDefinitionName,
		GetOperationIDAndTagsFromRoute: operationIDAndTags,
		SecuritySchemes: spec3.SecuritySchemes{bearerScheme: {SecuritySchemeProps: spec3.SecuritySchemeProps{
			Type: "apiKey", Name: "authorization", In: "header", Description: "Bearer Token authentication",
		}}},
	})
	if err != nil {
		return nil, err
	}
	narrowSharedKinds(document, s.groupVersion)
	return json.Marshal(document)
}

func containersOf(sections ...section) ([]common.RouteContainer, error) {
	containers := make([]common.RouteContainer, 0, len(sections))
	for _, s := range sections {
		routes, err := s.routes()
		if err != nil {
			return nil, fmt.Errorf("describing /%s: %w", s.path, err)
		}
		containers = append(containers, container{root: "/" + s.path, routes: routes})
	}
	return containers, nil
}

func info() *spec.Info {
	return &spec.Info{InfoProps: spec.InfoProps{Title: "Kubernetes", Version: baseversion.DefaultKubeBinaryVersion}}
}

// narrowSharedKinds trims the two types that are a kind of every group version down to the
// document's own and the core one.
func narrowSharedKinds(document *spec3.OpenAPI, own schema.GroupVersion) {
	for _, name := range []string{metav1.DeleteOptions{}.OpenAPIModelName(), metav1.WatchEvent{}.OpenAPIModelName()} {
		definition := document.Components.Schemas[name]
		if definition == nil {
			continue
		}
		kinds, _ := definition.Extensions[kindExtension].([]any)
		definition.Extensions[kindExtension] = slices.DeleteFunc(kinds, func(entry any) bool {
			kind, _ := entry.(map[string]any)
			isOwn := kind["group"] == own.Group && kind["version"] == own.Version
			isCore := kind["group"] == "" && kind["version"] == "v1"
			return !isOwn && !isCore
		})
	}
}
