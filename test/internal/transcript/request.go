package transcript

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"
)

const (
	jsonType     = "application/json"
	protobufType = "application/vnd.kubernetes.protobuf"
)

var contentTypes = map[string]string{
	"json":            jsonType,
	"protobuf":        protobufType,
	"json-patch":      "application/json-patch+json",
	"merge-patch":     "application/merge-patch+json",
	"strategic-patch": "application/strategic-merge-patch+json",
	"apply-patch":     "application/apply-patch+yaml",
}

var acceptTypes = map[string]string{
	"yaml":          "application/yaml",
	"protobuf":      protobufType,
	"table":         "application/json;as=Table;g=meta.k8s.io;v=v1",
	"metadata":      "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
	"metadata-list": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
}

var reference = regexp.MustCompile(`\$\([^()]+\)`)

// variables are the values that a script has saved.
type variables map[string]string

// expand replaces $(NAME), $(repeat N TEXT) and $(hex DIGITS).
func (v variables) expand(text string) (string, error) {
	var problems []error
	text = reference.ReplaceAllStringFunc(text, func(match string) string {
		value, err := v.evaluate(match[2 : len(match)-1])
		problems = append(problems, err)
		return value
	})
	return text, errors.Join(problems...)
}

func (v variables) evaluate(expression string) (string, error) {
	name, argument, _ := strings.Cut(expression, " ")
	switch name {
	case "repeat":
		count, text, _ := strings.Cut(argument, " ")
		times, err := strconv.ParseUint(count, 10, 24)
		if err != nil {
			return "", err
		}
		return strings.Repeat(text, int(times)), nil
	case "hex":
		decoded, err := hex.DecodeString(argument)
		return string(decoded), err
	}
	value, saved := v[expression]
	if !saved {
		return "", fmt.Errorf("no earlier answer gave a value for %q", expression)
	}
	return value, nil
}

func (s *Step) request(ctx context.Context, server string, saved variables) (*http.Request, error) {
	target, err := saved.expand(s.Target)
	if err != nil {
		return nil, err
	}
	body, contentType, err := s.encodeBody(saved)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, s.Method, server+strings.ReplaceAll(target, " ", "%20"), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if !strings.HasPrefix(target, "/") {
		return nil, fmt.Errorf("the path %q does not start with a slash", target)
	}
	request.Header.Set("User-Agent", "transcript")
	if contentType != "" {
		request.Header.Set("Content-Type", contentType)
	}
	if token := s.user.Token(); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for name, values := range s.header {
		request.Header.Del(name)
		for _, value := range values {
			if value, err = saved.expand(value); err != nil {
				return nil, err
			}
			if value != "" {
				request.Header.Add(name, value)
			}
		}
	}
	return request, nil
}

// encodeBody returns the body as written if the step has a Content-Type header of its own.
// Otherwise the body is YAML, to be sent in the form that the step names.
func (s *Step) encodeBody(saved variables) (body []byte, contentType string, err error) {
	text, err := saved.expand(strings.Join(s.body, "\n"))
	if err != nil || s.header["Content-Type"] != nil || (text == "" && s.edit == "") {
		return []byte(text), "", err
	}
	if body, err = yaml.YAMLToJSONStrict([]byte(cmp.Or(text, "{}"))); err != nil {
		return nil, "", fmt.Errorf("the body is not YAML: %w", err)
	}
	if s.edit != "" {
		original, err := saved.evaluate(s.edit)
		if err != nil {
			return nil, "", err
		}
		if body, err = jsonpatch.MergePatch([]byte(original), body); err != nil {
			return nil, "", fmt.Errorf("edit %s: %w", s.edit, err)
		}
	}
	if s.send == "protobuf" {
		body, err = jsonToProtobuf(body)
	}
	return body, contentTypes[cmp.Or(s.send, "json")], err
}
