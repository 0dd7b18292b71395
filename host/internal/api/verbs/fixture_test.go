package verbs_test

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"testing"

	"github.com/hashicorp/go-hclog"
	corev1 "k8s.io/api/core/v1"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"

	"github.com/bulkhead-project/bulkhead/host/internal/api/catalog"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs"
	"github.com/bulkhead-project/bulkhead/host/internal/api/verbs/verbstest"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

// The verbs know no kind, so these tests serve a few core types under rules that refuse nothing.
// The answers that they expect are those of kube-apiserver in test/transcripts.

const (
	configMaps = "/api/v1/namespaces/a/configmaps"
	one        = configMaps + "/one"
	// passedOn is the answer of the handler after the verbs.
	passedOn = http.StatusTeapot
)

var (
	v1  = corev1.SchemeGroupVersion
	hub = schema.GroupVersion{Version: runtime.APIVersionInternal}
)

// scheme has each type as its own hub form.
var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	for _, version := range []schema.GroupVersion{v1, hub} {
		s.AddKnownTypes(version, &corev1.ConfigMap{}, &corev1.ConfigMapList{}, &corev1.Namespace{},
			&corev1.NamespaceList{}, &corev1.Binding{}, &corev1.ComponentStatus{}, &corev1.ComponentStatusList{})
	}
	metav1.AddToGroupVersion(s, v1)
	return s
}()

type lenient struct {
	runtime.ObjectTyper
	names.NameGenerator
	namespaced bool
}

func (s lenient) NamespaceScoped() bool                                               { return s.namespaced }
func (lenient) AllowCreateOnUpdate(context.Context) bool                              { return false }
func (lenient) AllowUnconditionalUpdate(context.Context) bool                         { return true }
func (lenient) Canonicalize(runtime.Object)                                           {}
func (lenient) PrepareForCreate(context.Context, runtime.Object)                      {}
func (lenient) PrepareForUpdate(_ context.Context, _, _ runtime.Object)               {}
func (lenient) Validate(context.Context, runtime.Object) field.ErrorList              { return nil }
func (lenient) ValidateUpdate(_ context.Context, _, _ runtime.Object) field.ErrorList { return nil }
func (lenient) WarningsOnCreate(context.Context, runtime.Object) []string             { return nil }
func (lenient) WarningsOnUpdate(_ context.Context, _, _ runtime.Object) []string      { return nil }

var codecs = serializer.NewCodecFactory(scheme)

type storedAsJSON struct{}

func (storedAsJSON) Encode(object runtime.Object) ([]byte, error) {
	return runtime.Encode(codecs.LegacyCodec(v1), object)
}

func (storedAsJSON) Decode(data []byte) (runtime.Object, error) {
	return runtime.Decode(codecs.UniversalDecoder(hub), data)
}

func constructor(kind string) func() runtime.Object {
	known := scheme.KnownTypes(v1)[kind]
	return func() runtime.Object { return reflect.New(known).Interface().(runtime.Object) }
}

func describe(plural, kind string, namespaced bool) *catalog.Resource {
	return &catalog.Resource{
		GroupVersion: v1, Name: plural, Kind: v1.WithKind(kind), Namespaced: namespaced, New: constructor(kind),
		Model: &catalog.Model{
			Serializers: codecs, Creater: scheme, Typer: scheme, Defaulter: scheme, Convertor: scheme,
			UnsafeConvertor: runtime.UnsafeObjectConvertor(scheme),
		},
		FieldManager: func() (*managedfields.FieldManager, error) {
			return managedfields.NewDefaultFieldManager(managedfields.NewDeducedTypeConverter(),
				scheme, scheme, scheme, v1.WithKind(kind), hub, "", nil)
		},
	}
}

func stored(in *store.Store, plural, kind string, namespaced bool) *catalog.Resource {
	resource, rules := describe(plural, kind, namespaced), lenient{scheme, names.SimpleNameGenerator, namespaced}
	collection := in.Collection(store.Kind{
		Resource: v1.WithResource(plural).GroupResource(), Prefix: plural, Namespaced: namespaced,
		Codec: storedAsJSON{},
	})
	objects := registry.New(collection, registry.Rules{
		New: resource.New, NewList: constructor(kind + "List"), Create: rules, Update: rules, Delete: rules,
	})
	resource.Stored, resource.Update, resource.Delete, resource.DeleteCollection = objects, objects, objects, objects
	resource.Create = func(ctx context.Context, _ string, object runtime.Object, validate rest.ValidateObjectFunc,
		options *metav1.CreateOptions) (runtime.Object, error) {
		return objects.Create(ctx, object, validate, options)
	}
	return resource
}

type noComponents struct{}

func (noComponents) NewList() runtime.Object { return &corev1.ComponentStatusList{} }

func (n noComponents) List(context.Context, *metainternal.ListOptions) (runtime.Object, error) {
	return n.NewList(), nil
}

func newCatalog() *catalog.Catalog {
	objects := store.New(store.Options{Backend: memory.New(), Prefix: "/registry", Logger: hclog.NewNullLogger()})
	maps := stored(objects, "configmaps", "ConfigMap", true)
	namespaces := stored(objects, "namespaces", "Namespace", false)
	status := describe("namespaces", "Namespace", false)
	status.Subresource, status.Stored, status.Update = "status", namespaces.Stored, namespaces.Update
	namespaces.InOwnNamespace, status.InOwnNamespace = true, true
	bindings := describe("bindings", "Binding", true)
	bindings.Create = maps.Create // Only its routes are tried.
	components := describe("componentstatuses", "ComponentStatus", false)
	components.List = noComponents{}
	resources := []*catalog.Resource{maps, namespaces, status, bindings, components}
	return catalog.New([]catalog.Group{{Versions: []catalog.Version{{Name: "v1", Resources: resources}}}})
}

// witness is admission that notes each call. It labels an object named "mutated", and refuses one named "refused".
type witness struct{ calls []string }

func (*witness) Handles(admission.Operation) bool { return true }

func (w *witness) note(phase string, a admission.Attributes) {
	call := fmt.Sprintf("%s %s %s/%s", phase, a.GetOperation(), a.GetNamespace(), a.GetName())
	if a.IsDryRun() {
		call += " dry"
	}
	w.calls = append(w.calls, call)
}

func (w *witness) Admit(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	w.note("mutate", a)
	if a.GetName() == "mutated" {
		a.GetObject().(metav1.Object).SetLabels(map[string]string{"by": "admission"})
	}
	return nil
}

func (w *witness) Validate(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	w.note("validate", a)
	if a.GetName() == "refused" {
		return admission.NewForbidden(a, fmt.Errorf("not %s", a.GetName()))
	}
	return nil
}

func newVerbs(admit admission.Interface, authorize authorizer.UnconditionalAuthorizer) *verbs.Verbs {
	return verbs.New(verbs.Options{Admission: admit, Authorizer: authorize, Logger: hclog.NewNullLogger()})
}

func clientOf(t *testing.T, v *verbs.Verbs, served *catalog.Catalog) verbstest.Client {
	next := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(passedOn) })
	return verbstest.Client{T: t, Handler: v.Handler(served, next)}
}

// serve returns a client of an API that holds the ConfigMap one, and the answer to its create.
func serve(t *testing.T) (verbstest.Client, verbstest.Answer) {
	t.Helper()
	api := clientOf(t, newVerbs(&witness{}, authorizerfactory.NewAlwaysAllowAuthorizer()), newCatalog())
	return api, api.Do("POST", configMaps, `{metadata: {name: one}, data: {a: "1", b: "2"}}`).Is(201, "")
}
