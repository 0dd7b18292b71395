package extension

import (
	"context"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	generated "k8s.io/kube-aggregator/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// Widgets is the one resource that the server has.
var Widgets = schema.GroupVersionResource{Group: "shop.example.com", Version: "v1", Resource: "widgets"}

// Widget is cluster-wide.
type Widget struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Colour            string `json:"colour,omitempty"`
	// Maker is the user, as the extension server understood it, who created the widget.
	Maker string `json:"maker,omitempty"`
}

// WidgetList is a list of widgets.
type WidgetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Widget `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (w *Widget) DeepCopyObject() runtime.Object {
	clone := *w
	w.DeepCopyInto(&clone.ObjectMeta)
	return &clone
}

// DeepCopyObject implements runtime.Object.
func (l *WidgetList) DeepCopyObject() runtime.Object {
	clone := *l
	clone.Items = slices.Clone(l.Items)
	return &clone
}

// OpenAPIModelName names the definition.
func (Widget) OpenAPIModelName() string { return "com.example.shop.v1.Widget" }

// OpenAPIModelName names the definition.
func (WidgetList) OpenAPIModelName() string { return "com.example.shop.v1.WidgetList" }

func definitions(reference common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	all := generated.GetOpenAPIDefinitions(reference) // for the types of meta/v1
	to := func(name string) *spec.Schema {
		return &spec.Schema{SchemaProps: spec.SchemaProps{Ref: reference(name)}}
	}
	define := func(name, metadata string, properties map[string]spec.Schema, uses ...string) {
		maps.Copy(properties, map[string]spec.Schema{"apiVersion": *spec.StringProperty(), "kind": *spec.StringProperty(), "metadata": *to(metadata)})
		all[name] = common.OpenAPIDefinition{
			Schema:       spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}, Properties: properties}},
			Dependencies: append(uses, metadata),
		}
	}
	widget := Widget{}.OpenAPIModelName()
	define(widget, metav1.ObjectMeta{}.OpenAPIModelName(), map[string]spec.Schema{
		"colour": *spec.StringProperty().WithDescription("The paint on the widget."), "maker": *spec.StringProperty(),
	})
	define(WidgetList{}.OpenAPIModelName(), metav1.ListMeta{}.OpenAPIModelName(), map[string]spec.Schema{"items": *spec.ArrayProperty(to(widget))}, widget)
	return all
}

// shelf stores widgets in memory. Its watches have no history: each starts with all that is there.
type shelf struct {
	rest.TableConvertor
	changes *watch.Broadcaster

	mutex   sync.Mutex
	widgets []Widget
}

func newShelf() *shelf {
	return &shelf{TableConvertor: rest.NewDefaultTableConvertor(Widgets.GroupResource()), changes: watch.NewBroadcaster(100, watch.DropIfChannelFull)}
}

func (*shelf) New() runtime.Object     { return &Widget{} }
func (*shelf) NewList() runtime.Object { return &WidgetList{} }
func (*shelf) Destroy()                {}
func (*shelf) NamespaceScoped() bool   { return false }
func (*shelf) GetSingularName() string { return "widget" }
func (*shelf) ShortNames() []string    { return []string{"wg"} }

func (s *shelf) Create(ctx context.Context, object runtime.Object, _ rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	widget := object.(*Widget)
	maker, _ := request.UserFrom(ctx)
	widget.Maker, widget.CreationTimestamp = maker.GetName(), metav1.Now()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.widgets = append(s.widgets, *widget)
	return widget, s.changes.Action(watch.Added, widget.DeepCopyObject())
}

func (s *shelf) Get(_ context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	for _, widget := range s.widgets {
		if widget.Name == name {
			return &widget, nil
		}
	}
	return nil, apierrors.NewNotFound(Widgets.GroupResource(), name)
}

func (s *shelf) List(context.Context, *metainternal.ListOptions) (runtime.Object, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return &WidgetList{Items: slices.Clone(s.widgets)}, nil
}

func (s *shelf) Watch(context.Context, *metainternal.ListOptions) (watch.Interface, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	var existing []watch.Event
	for _, widget := range s.widgets {
		existing = append(existing, watch.Event{Type: watch.Added, Object: &widget})
	}
	return s.changes.WatchWithPrefix(existing)
}
