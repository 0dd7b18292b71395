package transcript

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"sigs.k8s.io/yaml"
)

const usualCacheControl = "no-cache, private"

var (
	// Headers that describe the transport, or name one request or one server's own objects.
	ignoredHeaders = []string{"Audit-Id", "Content-Length", "Date", "X-Kubernetes-Pf-Flowschema-Uid", "X-Kubernetes-Pf-Prioritylevel-Uid"}
	// Headers whose presence is compared, but not their value.
	opaqueHeaders = []string{"Etag", "Expires", "Last-Modified", "Process-Start-Time-Unix"}
)

// answer is a response with its body read and decompressed.
type answer struct {
	code   int
	header http.Header
	body   []byte
}

func readAnswer(response *http.Response) (*answer, error) {
	defer func() { _ = response.Body.Close() }()
	body, err := decompressed(response)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(body)
	return &answer{code: response.StatusCode, header: response.Header, body: data}, err
}

func decompressed(response *http.Response) (io.Reader, error) {
	if response.Header.Get("Content-Encoding") == "gzip" {
		return gzip.NewReader(response.Body)
	}
	return response.Body, nil
}

// satisfies reports whether the answer has the given status code or text. "not" turns that round.
func (a *answer) satisfies(condition string) bool {
	if opposite, negated := strings.CutPrefix(condition, "not "); negated {
		return !a.satisfies(opposite)
	}
	if code, err := strconv.Atoi(condition); err == nil {
		return a.code == code
	}
	return bytes.Contains(a.body, []byte(condition)) || strings.Contains(strings.Join(a.header["Warning"], "\n"), condition)
}

// head shows the status and the headers, leaving out the Cache-Control that nearly every answer has.
func (a *answer) head() []string {
	lines := []string{strings.TrimSpace(fmt.Sprintf("%d %s", a.code, strings.Join(a.header["Content-Type"], ", ")))}
	if a.header["Cache-Control"] == nil {
		lines = append(lines, "(no Cache-Control)")
	}
	for _, name := range slices.Sorted(maps.Keys(a.header)) {
		values := a.header[name]
		isUsual := name == "Cache-Control" && slices.Equal(values, []string{usualCacheControl})
		if isUsual || name == "Content-Type" || slices.Contains(ignoredHeaders, name) {
			continue
		}
		for _, value := range values {
			if slices.Contains(opaqueHeaders, name) {
				value = "<masked>"
			}
			lines = append(lines, name+": "+value)
		}
	}
	return lines
}

// document parses the body by its media type. It returns nil if the body is not what that type promises.
func (a *answer) document() *node {
	data := a.body
	var err error
	switch mediaType, _, _ := strings.Cut(a.header.Get("Content-Type"), ";"); mediaType {
	case jsonType:
	case "text/plain": // which is how the index of OpenAPI v3 is sent
		if !bytes.HasPrefix(data, []byte("{")) {
			return nil
		}
	case protobufType:
		data, err = protobufToJSON(data)
	case "application/yaml":
		data, err = yaml.YAMLToJSON(data)
	default:
		return nil
	}
	if err != nil {
		return nil
	}
	document, _ := parseJSON(data) // the caller then shows the bytes
	return document
}

// layout notes how a JSON body departs from one compact line, which parsing would hide.
func (a *answer) layout() []string {
	if !strings.HasPrefix(a.header.Get("Content-Type"), jsonType) {
		return nil
	}
	var notes []string
	body, endsLine := bytes.CutSuffix(a.body, []byte("\n"))
	if bytes.Contains(body, []byte("\n")) {
		notes = append(notes, "(indented)")
	}
	if !endsLine {
		notes = append(notes, "(no final newline)")
	}
	return notes
}

func textLines(text string) []string {
	if text == "" {
		return nil
	}
	if !utf8.ValidString(text) {
		return []string{fmt.Sprintf("%d bytes %s", len(text), digest(text))}
	}
	text, endsLine := strings.CutSuffix(text, "\n")
	lines := strings.Split(text, "\n")
	if !endsLine {
		lines = append(lines, "(no final newline)")
	}
	return lines
}

// lookUp returns a header's value, or the value at a path of the body: a string bare, all else as JSON.
func (a *answer) lookUp(path string) (string, bool) {
	if !strings.HasPrefix(path, ".") {
		return a.header.Get(path), a.header.Get(path) != ""
	}
	return lookUp(a.document(), path)
}

func lookUp(document *node, path string) (string, bool) {
	if document == nil {
		return "", false
	}
	found := document.find(path)
	if len(found) == 0 {
		return "", false
	}
	return cmp.Or(found[0].text, found[0].json()), true
}
