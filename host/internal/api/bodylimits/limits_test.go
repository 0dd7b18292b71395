package bodylimits

import (
	"bytes"
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"
)

func nested(depth int, core string) string {
	return strings.Repeat("[", depth) + core + strings.Repeat("]", depth)
}

func expect(t *testing.T, what string, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("%s: error %v, want %q", what, err, want)
	}
}

func TestJSONAndYAMLHaveTheSameLimits(t *testing.T) {
	long := `"` + strings.Repeat("x", 1<<20) + `"`
	for what, c := range map[string]struct{ text, want string }{
		"deepest":           {nested(maxDepth, ""), ""},
		"too deep":          {nested(maxDepth+1, ""), "1000 levels"},
		"undecodably deep":  {nested(10001, ""), ""},
		"brackets as text":  {`["\"` + nested(2*maxDepth, "") + `"]`, ""},
		"heaviest":          {nested(127, long), ""},
		"too heavy":         {nested(128, long), "times their depth"},
		"most objects":      {"[" + strings.Repeat("{},", maxObjects) + "1]", ""},
		"too many objects":  {"[" + strings.Repeat("{},", maxObjects) + "{}]", "100000 nested objects"},
		"most entries":      {"[" + strings.Repeat("0,", maxEntries) + "0]", ""},
		"too many entries":  {"[" + strings.Repeat("0,", maxEntries+1) + "0]", "250000 entries"},
		"deep and unclosed": {strings.Repeat("[", 2*maxDepth), ""},
	} {
		expect(t, what+" in JSON", JSON([]byte(c.text)), c.want)
		expect(t, what+" in YAML", YAML([]byte(c.text+" # no longer JSON")), c.want)
	}
}

func TestAPatchMayLeaveAnObjectPastALimit(t *testing.T) {
	before := []byte(nested(maxDepth+3, "1"))
	expect(t, "as deep", Patched(before, []byte(nested(maxDepth+3, "1,2"))), "")
	expect(t, "deeper", Patched(before, []byte(nested(maxDepth+4, "1"))), "1000 levels")
}

func TestAliases(t *testing.T) {
	long := "a: &a " + strings.Repeat("x", 1<<20-2) + "\n"
	for what, c := range map[string]struct{ text, want string }{
		"three copies": {long + "b: [*a, *a, *a]", ""},
		"four copies":  {long + "b: [*a, *a, *a, *a]", "excessive aliasing"},
		"merged":       {"c: &c\n " + long + "d: [{<<: *c}, {<<: *c}, {<<: *c}, {<<: *c}]", "excessive aliasing"},
		"stacked":      {"a: &a " + nested(600, "") + "\nb: " + nested(600, "*a"), "excessive aliasing"},
		"circular":     {"a: &a [*a]", "anchor 'a' value contains itself"},
		"unknown":      {"a: *b", ""},
	} {
		expect(t, what, YAML([]byte(c.text)), c.want)
	}
}

// The numbers of JSONSchemaProps' fields.
const schemaDefault, schemaRequired, schemaAllOf, schemaNot, schemaProperties = 8, 23, 25, 28, 29

func wrap(content []byte, numbers ...protowire.Number) []byte {
	for i := len(numbers) - 1; i >= 0; i-- {
		content = protowire.AppendBytes(protowire.AppendTag(nil, numbers[i], protowire.BytesType), content)
	}
	return content
}

func negated(times int) (schema []byte) {
	for range times {
		schema = wrap(schema, schemaNot)
	}
	return schema
}

func TestProtobuf(t *testing.T) {
	scheme := runtime.NewScheme()
	if err := extensionsv1.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	const outer = 6 // The definition, spec, versions, a version, its schema and openAPIV3Schema.
	overlong := append(bytes.Repeat([]byte{0x80}, 9), 0x7e)
	for what, c := range map[string]struct {
		schema []byte
		want   string
	}{
		"deepest":  {negated(maxDepth - outer), ""},
		"too deep": {negated(maxDepth - outer + 1), "1000 levels"},
		"behind an odd number": {
			bytes.Join([][]byte{{0xf8, 0x7f}, overlong, negated(maxDepth)}, nil), "1000 levels",
		},
		"behind a group": {
			bytes.Join([][]byte{{0xfb, 0x7f}, wrap([]byte{0xff}, schemaNot), {0xfc, 0x7f}, negated(maxDepth)}, nil),
			"1000 levels",
		},
		"in a map":            {wrap(negated(maxDepth), schemaProperties, 2), "1000 levels"},
		"in embedded JSON":    {wrap([]byte(nested(maxDepth, "")), schemaDefault, 1), "1000 levels"},
		"text like a message": {wrap(negated(2*maxDepth), 1), ""},
		"too many objects":    {bytes.Repeat(wrap(nil, schemaAllOf), maxObjects), "nested objects"},
		"too many entries":    {bytes.Repeat(wrap(nil, schemaRequired), maxEntries), "250000 entries"},
		"a value past its entry": {
			append(wrap([]byte{2<<3 | 2, 3}, schemaProperties), wrap(nil, schemaNot)...), "entry is malformed",
		},
		"a value of another type": {
			append(wrap([]byte{2 << 3, 3}, schemaProperties), wrap(nil, schemaNot)...), "entry is malformed",
		},
	} {
		definition := wrap(c.schema, 2, 7, 4, 1)
		if err := new(extensionsv1.CustomResourceDefinition).Unmarshal(definition); err != nil {
			t.Errorf("%s: the decoder would have refused it: %v", what, err)
		}
		body := append([]byte("k8s\x00"), wrap(definition, 2)...)
		expect(t, what, Protobuf(body, extensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), scheme),
			c.want)
		named := append(body, wrap(append(wrap([]byte("apiextensions.k8s.io/v1"), 1),
			wrap([]byte("CustomResourceDefinition"), 2)...), 1)...)
		expect(t, what+", sent as another kind",
			Protobuf(named, extensionsv1.SchemeGroupVersion.WithKind("Other"), scheme), c.want)
	}
}

// measureTokens is the naive twin of addJSON.
func measureTokens(text []byte) (measured size) {
	tokens := json.NewDecoder(bytes.NewReader(text))
	tokens.UseNumber()
	for depth, counted, read := 0, int64(0), int64(0); ; {
		token, err := tokens.Token()
		if err != nil {
			return measured
		}
		if passed := bytes.TrimSpace(text[read:tokens.InputOffset()]); passed[0] == ',' {
			measured.entries++
		}
		read = tokens.InputOffset()
		bracket, ok := token.(json.Delim)
		if !ok {
			continue
		}
		measured.weight += (tokens.InputOffset() - counted) * int64(depth)
		counted = tokens.InputOffset()
		depth += map[json.Delim]int{'{': 1, '[': 1, '}': -1, ']': -1}[bracket]
		measured.depth = max(measured.depth, depth)
		if bracket == '{' {
			measured.objects++
		}
	}
}

func FuzzJSONIsMeasuredAsItIsDecoded(f *testing.F) {
	f.Add([]byte(` {"a\\": ["\"}", {"[": [[], 1e999]}], "b": {}} `))
	f.Add([]byte(`]]{"\`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var got size
		if got.addJSON(text, 0); json.Valid(text) && got != measureTokens(text) {
			t.Errorf("measured %+v, want %+v", got, measureTokens(text))
		}
	})
}

func FuzzYAMLThatPassesDecodesWithinTheLimits(f *testing.F) {
	f.Add([]byte("a: &a {b: [1, *c]}\n"), uint16(1))
	f.Add([]byte("a: &a !!binary eA==\nb: &b {<<: {c: *a}}\n? *a\n: - *b\n---\n*a"), uint16(0))
	f.Add([]byte("a: &a "+nested(600, "x")+"\nb: &b [*a]\nc: *b"), uint16(398))
	f.Add([]byte("a: &a "+nested(600, "x")+"\nb: &b [*a]\nc: *b"), uint16(399))
	f.Fuzz(func(t *testing.T, text []byte, depth uint16) {
		// Mutations alone would seldom come near a limit.
		if depth > 0 {
			text = bytes.ReplaceAll(text, []byte("*b"), []byte(nested(int(depth%maxDepth), "*b")))
		}
		if YAML(text) != nil {
			return
		}
		if decoded, err := yaml.YAMLToJSON(text); err == nil && measureTokens(decoded).depth > maxDepth {
			t.Errorf("it passed, and is %d levels deep", measureTokens(decoded).depth)
		}
	})
}

// schemasIn counts the JSONSchemaProps in a decoded value, and how deep they nest.
func schemasIn(value reflect.Value) (count, depth int) {
	add := func(inner reflect.Value) {
		innerCount, innerDepth := schemasIn(inner)
		count, depth = count+innerCount, max(depth, innerDepth)
	}
	switch value.Kind() {
	case reflect.Pointer:
		add(value.Elem())
	case reflect.Slice, reflect.Map:
		for _, inner := range value.Seq2() {
			add(inner)
		}
	case reflect.Struct:
		for i := range value.NumField() {
			add(value.Field(i))
		}
		if value.Type() == reflect.TypeFor[extensionsv1.JSONSchemaProps]() {
			return count + 1, depth + 1
		}
	}
	return count, depth
}

func FuzzProtobufIsNeverMeasuredShort(f *testing.F) {
	leaf := extensionsv1.JSONSchemaProps{Type: "string", Default: &extensionsv1.JSON{Raw: []byte(`{}`)}}
	named := map[string]extensionsv1.JSONSchemaProps{"a": {Not: &leaf}}
	every, _ := (&extensionsv1.JSONSchemaProps{
		Properties: named, PatternProperties: named, Definitions: named, OneOf: []extensionsv1.JSONSchemaProps{leaf},
		Items: &extensionsv1.JSONSchemaPropsOrArray{
			Schema: &leaf, JSONSchemas: []extensionsv1.JSONSchemaProps{leaf},
		},
		AdditionalProperties: &extensionsv1.JSONSchemaPropsOrBool{Schema: &leaf},
		Dependencies:         extensionsv1.JSONSchemaDependencies{"a": {Schema: &leaf}},
	}).Marshal()
	f.Add(every)
	f.Add(append([]byte{0xfb, 0x7f, 0xfc, 0x7f}, negated(5)...))
	fields := layoutOf(reflect.TypeFor[extensionsv1.JSONSchemaProps]())
	f.Fuzz(func(t *testing.T, message []byte) {
		var measured size
		var schema extensionsv1.JSONSchemaProps
		if measured.addMessage(message, fields, 1) != nil || schema.Unmarshal(message) != nil {
			return
		}
		if count, depth := schemasIn(reflect.ValueOf(schema)); count > measured.objects || depth > measured.depth {
			t.Errorf("measured %+v, but it has %d schemas, %d deep", measured, count, depth)
		}
		clean, _ := schema.Marshal()
		if errors.Is(new(size).addMessage(clean, fields, 1), errEntry) {
			t.Error("what the encoder wrote was refused")
		}
	})
}
