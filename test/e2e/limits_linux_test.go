package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	configMaps = "/api/v1/namespaces/default/configmaps"
	crdsPath   = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
	blobs      = "/apis/limits.test/v1/blobs"

	asJSON, asYAML, asProtobuf = "application/json", "application/yaml", "application/vnd.kubernetes.protobuf"
	asJSONPatch, asMergePatch  = "application/json-patch+json", "application/merge-patch+json"
	asStrategicPatch, asApply  = "application/strategic-merge-patch+json", "application/apply-patch+yaml"

	blobDefinition = `{"metadata":{"name":"blobs.limits.test"},"spec":{"group":"limits.test","scope":"Cluster","names":{"plural":"blobs","kind":"Blob"},
		"versions":[{"name":"v1","served":true,"storage":true,"schema":{"openAPIV3Schema":{"type":"object","x-kubernetes-preserve-unknown-fields":true}}}]}}`
)

// blob is a custom resource that may hold anything. It takes one level and two objects itself.
func blob(name, spec string) string {
	return fmt.Sprintf(`{"apiVersion":"limits.test/v1","kind":"Blob","metadata":{"name":%q},"spec":%s}`, name, spec)
}

func yamlBlob(name, spec string) string { return "# Not JSON.\n" + blob(name, spec) }

// Each limit of docs/reference/limits.md is tried at its value, just past it and, where a body can be far
// worse than that, at its worst. The waits of 10 s and more are timed in host/internal/server.
func TestLimitsUnderAMemoryCap_Slow(t *testing.T) {
	t.Parallel()
	s := startCapped(t)
	s.want(t, "POST", crdsPath, asJSON, blobDefinition, 201, "")
	s.want(t, "POST", blobs, asJSON, blob("plain", "{}"), 201, "")
	s.want(t, "POST", configMaps, asJSON, `{"metadata":{"name":"plain"}}`, 201, "")
	const dry, plain, apply = "?dryRun=All", "/plain?dryRun=All", "/plain?dryRun=All&fieldManager=test"
	text := func(bytes int) string { return `"` + strings.Repeat("x", bytes) + `"` }

	s.run(t, "size", func(t *testing.T) {
		padded := blob("padded", "1")
		padded += strings.Repeat(" ", 3<<20-len(padded))
		s.want(t, "POST", blobs, asJSON, padded, 201, "")
		s.want(t, "POST", blobs, asJSON, padded+" ", 413, "limit is 3145728")
		s.want(t, "POST", blobs, asJSON, blob("large", text(3<<19-5<<10)), 201, "")
		s.want(t, "POST", blobs, asJSON, blob("larger", text(3<<19-4<<10)), 500, "request is too large")
		s.want(t, "DELETE", blobs+"/large", asJSON, "", 200, "")
	})

	s.run(t, "nesting", func(t *testing.T) {
		const refusal = "nesting is limited to 1000 levels"
		deep := func(levels int) string { return nest(`{"a":`, levels-1, "1", "}") }
		for _, c := range []struct {
			levels, created, changed int
			text                     string
		}{{1000, 201, 200, `"a"`}, {1001, 413, 413, refusal}, {9999, 413, 413, refusal}} {
			s.want(t, "POST", blobs, asJSON, blob("deep", deep(c.levels)), c.created, c.text)
			s.want(t, "POST", blobs+dry, asYAML, yamlBlob("dry", deep(c.levels)), c.created, c.text)
			s.want(t, "PATCH", blobs+plain, asMergePatch, blob("plain", deep(c.levels)), c.changed, c.text)
			s.want(t, "PATCH", blobs+apply, asApply, yamlBlob("plain", deep(c.levels)), c.changed, c.text)
		}
		s.want(t, "GET", blobs, asJSON, "", 200, `"deep"`)
		s.want(t, "PATCH", blobs+"/deep", asMergePatch, `{"metadata":{"labels":{"still":"patchable"}}}`, 200, "")
		s.want(t, "PATCH", configMaps+plain, asStrategicPatch, `{"x":`+deep(1000)+"}", 200, "")
		s.want(t, "PATCH", configMaps+plain, asStrategicPatch, `{"x":`+deep(1001)+"}", 413, refusal)
		s.want(t, "PATCH", blobs+plain, asJSONPatch,
			`[{"op":"add","path":"/spec","value":`+deep(950)+`},{"op":"copy","from":"/spec","path":"/spec`+strings.Repeat("/a", 60)+`"}]`, 413, refusal)
		s.want(t, "POST", blobs, asJSON, blob("worst", nest("[", 1<<20, "", "]")), 400, "exceeded max depth")
		s.want(t, "POST", blobs, asYAML, yamlBlob("worst", nest("[", 1<<19, "", "]")), 400, "exceeded max depth")

		s.want(t, "POST", blobs+dry, asJSON, blob("dry", nest("[", 126, text(1<<20), "]")), 201, "")
		s.want(t, "POST", blobs+dry, asJSON, blob("dry", nest("[", 127, text(1<<20), "]")), 413, "bytes times their depth")
	})

	s.run(t, "protobuf", func(t *testing.T) {
		s.want(t, "POST", crdsPath, asProtobuf, protobufDefinition(negations(994)), 422, "metadata.name")
		s.want(t, "POST", crdsPath, asProtobuf, protobufDefinition(negations(995)), 413, "1000 levels")
		// Anyone may post a review, and a body is decoded as the kind that it names.
		for _, path := range []string{crdsPath, "/apis/authentication.k8s.io/v1/selfsubjectreviews"} {
			s.want(t, "POST", path, asProtobuf, protobufDefinition(negations(450_000)), 413, "1000 levels")
			s.want(t, "POST", path, asProtobuf, protobufDefinition(overlapping(64)), 400, "entry is malformed")
		}
	})

	s.run(t, "objects and field errors", func(t *testing.T) {
		const refusal = "limited to 100000 nested objects"
		s.want(t, "POST", blobs+dry, asJSON, blob("dry", listOf(99_998, "{}")), 201, "")
		s.want(t, "POST", blobs+dry, asJSON, blob("dry", listOf(99_999, "{}")), 413, refusal)
		finalizers := func(count int) string { return `{"metadata":{"finalizers":` + listOf(count, `""`) + "}}" }
		s.want(t, "POST", blobs+dry, asJSON, blob("dry", listOf(249_998, "0")), 201, "")
		s.want(t, "POST", blobs+dry, asJSON, blob("dry", listOf(249_999, "0")), 413, "limited to 250000 entries")
		s.want(t, "POST", configMaps, asJSON, finalizers(1_000_000), 413, "limited to 250000 entries")
		keys := func(count int) string { return "{" + strings.Repeat("a,", count-1) }
		s.want(t, "POST", blobs, asYAML, keys(600_000)+"}", 413, "limited to 250000 entries")
		s.want(t, "POST", blobs, asYAML, keys(600_000), 400, "")
		s.want(t, "POST", blobs, asYAML, keys(1_500_000), 413, "send it as JSON")
		extra := inFields(inFields("key", 1)+inFields(strings.Repeat(inFields("", 1), 1_000_000), 2), 2, 2, 5)
		s.want(t, "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", asProtobuf, "k8s\x00"+extra, 413, "limited to 250000 entries")
		const pods = "/api/v1/namespaces/default/pods"
		s.want(t, "POST", pods, asJSON, `{"spec":{"containers":`+listOf(1_000_000, "{}")+"}}", 413, refusal)
		s.want(t, "POST", pods, asProtobuf, "k8s\x00"+inFields(strings.Repeat(inFields("", 2), 1_500_000), 2, 2), 413, refusal)
		for _, invalid := range []int{1000, 20_000} {
			if told := strings.Count(s.want(t, "POST", configMaps, asJSON, badKeys(invalid), 422, ""), `"field":`); told != 1000 {
				t.Errorf("%d of %d field errors were told", told, invalid)
			}
		}
	})

	s.run(t, "aliases", func(t *testing.T) {
		copies := func(count int) string {
			return yamlBlob("plain", "{}, first: &a "+text(1<<18-2)+", copies: "+listOf(count, "*a "))
		}
		s.want(t, "PATCH", blobs+apply, asApply, copies(12), 200, "")
		for _, count := range []int{13, 100_000} {
			s.want(t, "PATCH", blobs+apply, asApply, copies(count), 400, "excessive aliasing")
			s.want(t, "POST", blobs, asYAML, copies(count), 400, "excessive aliasing")
			s.want(t, "DELETE", blobs+plain, asYAML, copies(count), 400, "excessive aliasing")
		}
	})

	s.run(t, "JSON patches", func(t *testing.T) {
		patch := func(value, operations string, code int, text string) {
			t.Helper()
			s.want(t, "PATCH", blobs+plain, asJSONPatch, `[{"op":"add","path":"/spec","value":`+value+"}"+operations+"]", code, text)
		}
		const test, duplicate = `,{"op":"test","path":"/spec","value":1}`, `,{"op":"copy","from":"/spec","path":"/copy"}`
		patch("1", strings.Repeat(test, 9_999), 200, "")
		patch("1", strings.Repeat(test, 10_000), 413, "maximum operations in a JSON patch is 10000")
		patch(text(1<<18-2), strings.Repeat(duplicate, 12), 200, "")
		patch(text(1<<18-1), strings.Repeat(duplicate, 12), 422, "")
		patch("["+text(1000)+"]", strings.Repeat(`,{"op":"copy","from":"/spec","path":"/spec/-"}`, 64), 422, "")
		removal := func(steps int) string { return `,{"op":"remove","path":"/spec` + strings.Repeat("/0", steps-1) + `"}` }
		patch(nest("[", 200, "", "]"), removal(100), 200, "")
		patch(nest("[", 200, "", "]"), removal(101), 413, "limited to 100 steps")
	})

	s.run(t, "selectors", func(t *testing.T) {
		for name, term := range map[string]string{"labelSelector": "!ab,", "fieldSelector": "metadata.name!=,"} {
			longest := configMaps + "?" + name + "=" + strings.Repeat(term, 64<<10/len(term)-1) + strings.ReplaceAll(term, ",", "z")
			s.want(t, "GET", longest, asJSON, "", 200, `"plain"`)
			for _, request := range [][2]string{{"GET", "z"}, {"GET", "z&watch=true"}, {"DELETE", "z"}} {
				s.want(t, request[0], longest+request[1], asJSON, "", 400, name+" has 65537 bytes, and the limit is 65536")
			}
		}
	})

	s.run(t, "headers", func(t *testing.T) {
		for bytes, want := range map[int]string{1<<20 - 1024: "200", 1<<20 + 8192: "431"} {
			connection := s.dial(t, "http/1.1")
			go func() {
				_, _ = fmt.Fprintf(connection, "GET /livez HTTP/1.1\r\nHost: a\r\nAccept: */*%s\r\n\r\n", strings.Repeat(",a/b", bytes/4))
			}()
			status := make([]byte, len("HTTP/1.1 200"))
			if _, err := io.ReadFull(connection, status); err != nil || !strings.HasSuffix(string(status), want) {
				t.Errorf("%d bytes of headers: got %q (%v), want %s", bytes, status, err, want)
			}
		}
	})

	s.run(t, "streams", func(t *testing.T) {
		connection := s.dial(t, "h2")
		frames := http2.NewFramer(connection, connection)
		var block strings.Builder
		encoder := hpack.NewEncoder(&block)
		for _, header := range [][2]string{
			{":method", "GET"}, {":scheme", "https"}, {":authority", "a"}, {":path", "/api/v1/namespaces/none/secrets?watch=true"},
			{"authorization", "Bearer " + harness.Admin.Token()},
		} {
			check(t, encoder.WriteField(hpack.HeaderField{Name: header[0], Value: header[1], Sensitive: true}))
		}
		_, err := io.WriteString(connection, http2.ClientPreface)
		check(t, err)
		check(t, frames.WriteSettings())
		const limit = 1000
		for i := range uint32(limit + 1) {
			check(t, frames.WriteHeaders(http2.HeadersFrameParam{StreamID: 2*i + 1, BlockFragment: []byte(block.String()), EndStream: true, EndHeaders: true}))
		}
		for open, refused := 0, false; open < limit || !refused; {
			frame, err := frames.ReadFrame()
			check(t, err)
			switch frame := frame.(type) {
			case *http2.HeadersFrame:
				if open++; frame.StreamID > 2*limit || frame.StreamEnded() {
					t.Fatalf("got %v", frame)
				}
			case *http2.RSTStreamFrame:
				if refused = true; frame.StreamID != 2*limit+1 || frame.ErrCode != http2.ErrCodeRefusedStream {
					t.Fatalf("stream %d ended with %v", frame.StreamID, frame.ErrCode)
				}
			}
		}
	})

	s.run(t, "slow body", func(t *testing.T) {
		for _, protocol := range []string{"h2", "http/1.1"} {
			body, sender := io.Pipe()
			defer func() { _ = sender.Close() }()
			request, err := http.NewRequestWithContext(bounded(t), "POST", s.URL+configMaps+"?timeout=100ms", body)
			check(t, err)
			response, err := s.client(t, protocol).Do(request)
			check(t, err)
			if _ = response.Body.Close(); response.StatusCode != http.StatusGatewayTimeout {
				t.Errorf("over %s: got %s", protocol, response.Status)
			}
		}
	})
}

func (c *capped) dial(t *testing.T, protocol string) *tls.Conn {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(c.CA)
	connection, err := tls.Dial("tcp", strings.TrimPrefix(c.URL, "https://"), &tls.Config{RootCAs: roots, NextProtos: []string{protocol}})
	check(t, err)
	context.AfterFunc(bounded(t), func() { _ = connection.Close() })
	return connection
}
