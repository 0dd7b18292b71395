package e2e

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/protowire"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// memoryCap is all the memory that the kernel lets one process have. A Go program that asks for more dies.
const memoryCap = 1 << 30

// capped is a server whose processes all run under memoryCap.
type capped struct {
	*harness.Bulkhead
	plugins map[string]int
}

func startCapped(t *testing.T) *capped {
	server := harness.StartBulkhead(t, harness.Options{})
	plugins, err := server.PluginPIDs()
	check(t, err)
	for _, pid := range append(slices.Collect(maps.Values(plugins)), server.PID()) {
		check(t, unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))
	}
	return &capped{server, plugins}
}

// run runs a subtest, after which the same processes must still take a write.
func (c *capped) run(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		test(t)
		c.want(t, "POST", configMaps, asJSON, `{"metadata":{"generateName":"after-"}}`, 201, "after-")
		plugins, err := c.PluginPIDs()
		if err != nil || !maps.Equal(plugins, c.plugins) {
			t.Errorf("the plugins were %v, and are %v (%v)", c.plugins, plugins, err)
		}
	})
}

func (c *capped) client(t *testing.T, protocol string) *http.Client {
	config := c.Config(harness.Admin)
	config.NextProtos = []string{protocol}
	client, err := rest.HTTPClientFor(config)
	check(t, err)
	return client
}

// want fails unless the answer has the code and holds the text. It returns the answer.
func (c *capped) want(t *testing.T, method, path, contentType, body string, code int, text string) string {
	t.Helper()
	request, err := http.NewRequestWithContext(bounded(t), method, c.URL+path, strings.NewReader(body))
	check(t, err)
	request.Header.Set("Content-Type", contentType)
	response, err := c.client(t, "h2").Do(request)
	check(t, err)
	defer func() { _ = response.Body.Close() }()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != code || !strings.Contains(string(answer), text) {
		t.Errorf("%s %.80s with %.80q: got %d %.400s (%v), want %d with %q", method, path, body, response.StatusCode, answer, err, code, text)
	}
	return string(answer)
}

func nest(open string, depth int, core, shut string) string {
	return strings.Repeat(open, depth) + core + strings.Repeat(shut, depth)
}

func listOf(count int, entry string) string {
	return "[" + strings.Repeat(entry+",", count-1) + entry + "]"
}

func badKeys(count int) string {
	keys := make([]string, count)
	for i := range keys {
		keys[i] = fmt.Sprintf(`"!%d":""`, i)
	}
	return `{"metadata":{"name":"invalid"},"data":{` + strings.Join(keys, ",") + `}}`
}

// inFields puts content in protobuf fields, the outermost first.
func inFields(content string, numbers ...protowire.Number) string {
	heads, length := make([]string, len(numbers)), len(content)
	for i, number := range slices.Backward(numbers) {
		heads[i] = string(protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.BytesType), uint64(length)))
		length += len(heads[i])
	}
	return strings.Join(heads, "") + content
}

// The numbers of JSONSchemaProps' fields.
const schemaNot, schemaProperties protowire.Number = 28, 29

// protobufDefinition is a CRD whose schema lies 6 levels deep.
func protobufDefinition(schema string) string {
	kind := inFields("apiextensions.k8s.io/v1", 1) + inFields("CustomResourceDefinition", 2)
	return "k8s\x00" + inFields(kind, 1) + inFields(schema, 2, 2, 7, 4, 1)
}

func negations(count int) string {
	return inFields("", slices.Repeat([]protowire.Number{schemaNot}, count)...)
}

// overlapping is a schema in which each map's entry claims the rest of the message as its value.
func overlapping(levels int) (schema string) {
	for range levels {
		schema = inFields(strings.TrimSuffix(inFields(schema, 2), schema), schemaProperties) + schema
	}
	return schema
}
