// Package verbstest lets a test send API requests to a handler in process, and check the answers.
package verbstest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/filters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"sigs.k8s.io/yaml"
)

// The headers of each kind of patch.
const (
	JSONPatch      = "Content-Type: " + string(types.JSONPatchType)
	MergePatch     = "Content-Type: " + string(types.MergePatchType)
	StrategicPatch = "Content-Type: " + string(types.StrategicMergePatchType)
	Apply          = "Content-Type: " + string(types.ApplyYAMLPatchType)
)

// Client sends requests for one test.
type Client struct {
	T       *testing.T
	Handler http.Handler
}

// Do sends a request. body is YAML and goes as JSON, or goes as it is if it begins with {".
// Each header is "Name: value".
func (c Client) Do(method, path, body string, headers ...string) Answer {
	c.T.Helper()
	if body != "" && !strings.HasPrefix(body, `{"`) {
		converted, err := yaml.YAMLToJSON(untabbed(body))
		if err != nil {
			c.T.Fatal(err)
		}
		body = string(converted)
	}
	r := httptest.NewRequestWithContext(c.T.Context(), method, path, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	paths := &request.RequestInfoFactory{
		APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api"),
	}
	a := Answer{ResponseRecorder: httptest.NewRecorder(), t: c.T, request: method + " " + path}
	filters.WithRequestInfo(filters.WithWarningRecorder(c.Handler), paths).ServeHTTP(a, r)
	_ = json.Unmarshal(a.Body.Bytes(), &a.object) // Other text stays nil, and matches only an empty pattern.
	return a
}

// Answer is a response. Its checks end the test when they fail.
type Answer struct {
	*httptest.ResponseRecorder
	t       *testing.T
	request string
	object  map[string]any
}

// Is checks the status code, and the fields that a YAML pattern names. A null stands for an absent field.
func (a Answer) Is(code int, pattern string) Answer {
	a.t.Helper()
	var want map[string]any
	if err := yaml.Unmarshal(untabbed(pattern), &want); err != nil {
		a.t.Fatal(err)
	}
	if a.Code != code || !matches(want, a.object) {
		a.t.Fatalf("%s gave %d %.2000s\nwant %d %s", a.request, a.Code, a.Body, code, pattern)
	}
	return a
}

// Fails checks for a Status with that code and message.
func (a Answer) Fails(code int, message string) Answer {
	a.t.Helper()
	return a.Is(code, fmt.Sprintf("{kind: Status, status: Failure, code: %d, message: %q}", code, message))
}

// Warns checks that the answer has just these warnings, in this order.
func (a Answer) Warns(texts ...string) Answer {
	a.t.Helper()
	isText := func(header, text string) bool { return header == fmt.Sprintf("299 - %q", text) }
	if got := a.Header().Values("Warning"); !slices.EqualFunc(got, texts, isText) {
		a.t.Fatalf("%s warned of %q, want %q", a.request, got, texts)
	}
	return a
}

// Metadata returns a text field of the object's metadata, which must be there.
func (a Answer) Metadata(name string) string {
	a.t.Helper()
	value, _, _ := unstructured.NestedString(a.object, "metadata", name)
	if value == "" {
		a.t.Fatalf("%s gave no metadata.%s: %.2000s", a.request, name, a.Body)
	}
	return value
}

// untabbed lets YAML be indented as the Go around it is.
func untabbed(text string) []byte { return []byte(strings.ReplaceAll(text, "\t", " ")) }

func matches(want, got any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, isMap := got.(map[string]any)
		for name, value := range want {
			if !matches(value, fields[name]) {
				return false
			}
		}
		return isMap
	case []any:
		items, isList := got.([]any)
		return isList && slices.EqualFunc(want, items, matches)
	}
	return want == got
}
