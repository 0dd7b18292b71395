// Package transcript plays scripts of HTTP requests against an API server and compares the answers
// with those recorded from kube-apiserver. test/transcripts/README.md describes the file format.
package transcript

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/textfile"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// Script is one transcript file.
type Script struct {
	Path string
	// Name is the file's base name, and the name of the namespace that the script works in.
	Name string
	// Alone is set if the script changes what others would see, so that nothing may run beside it.
	Alone bool
	Steps []*Step

	trailer []string // lines after the last step
}

// Step is one request, or one read from an open watch, with its recorded answer.
type Step struct {
	Line int
	// Method is an HTTP method, or READ.
	Method string
	// Target is a path with its query. For READ it is a watch's name and a count.
	Target   string
	Marks    []Mark
	Recorded []string

	user   harness.User
	cert   string
	header http.Header
	body   []string
	send   string
	edit   string
	open   string
	until  string
	saves  map[string]string
	view   view
	own    []string // Bulkhead's answer, where a mark declares a difference
	source []string // the step as written, with the comments before it and without its recording
}

var (
	requestLine = regexp.MustCompile(`^([A-Z]+) (\S.*)$`)
	headerLine  = regexp.MustCompile(`^([A-Z][\w.%-]*):(?: (.*))?$`)
)

// Load reads the script at path.
func Load(path string) (*Script, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, string(text))
}

// Parse reads a script from its text.
func Parse(path, text string) (*Script, error) {
	script := &Script{Path: path, Name: strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))}
	text = strings.ReplaceAll(text, "\r\n", "\n")
	var step *Step
	var pending []string
	for i, line := range strings.Split(strings.TrimRight(text, "\n"), "\n") {
		request := requestLine.FindStringSubmatch(line)
		switch {
		case strings.TrimSpace(line) == "" || line[0] == '#':
			pending = append(pending, line)
		case line == "alone" && step == nil:
			script.Alone = true
			pending = append(pending, line)
		case request != nil:
			step = &Step{
				Line: i + 1, Method: request[1], Target: request[2], user: harness.Admin,
				header: http.Header{}, saves: map[string]string{}, source: append(pending, line),
			}
			pending = nil
			script.Steps = append(script.Steps, step)
		case step == nil:
			return nil, fmt.Errorf("%s:%d: %q comes before the first request", path, i+1, line)
		default:
			step.source, pending = append(step.source, pending...), nil
			if err := step.parseLine(line); err != nil {
				return nil, fmt.Errorf("%s:%d: %w", path, i+1, err)
			}
		}
	}
	script.trailer = pending
	if len(script.Steps) == 0 {
		return nil, fmt.Errorf("%s holds no request", path)
	}
	return script, nil
}

func (s *Step) parseLine(line string) error {
	word, argument, _ := strings.Cut(line, " ")
	switch word {
	case "<":
		s.Recorded = append(s.Recorded, argument)
		return nil
	case "!":
		s.own = append(s.own, argument)
		return nil
	}
	s.source = append(s.source, line)
	if header := headerLine.FindStringSubmatch(line); header != nil {
		s.header.Add(header[1], header[2])
		return nil
	}
	if word == ">" {
		s.body = append(s.body, argument)
		return nil
	}
	if argument == "" {
		return fmt.Errorf("%q is not a directive with its argument", line)
	}
	return s.parseDirective(word, argument)
}

func (s *Step) parseDirective(word, argument string) error {
	switch word {
	case "as":
		if s.user = harness.User(argument); !s.user.Known() {
			return fmt.Errorf("the token file has no user %q", argument)
		}
	case "cert":
		s.cert = argument
	case "send":
		if s.send = argument; contentTypes[argument] == "" {
			return fmt.Errorf("unknown body form %q", argument)
		}
	case "accept":
		if acceptTypes[argument] == "" {
			return fmt.Errorf("unknown answer form %q: write an Accept header instead", argument)
		}
		s.header.Add("Accept", acceptTypes[argument])
	case "edit":
		s.edit = argument
	case "open":
		s.open = argument
	case "until":
		s.until = argument
	case "save":
		name, path, _ := strings.Cut(argument, " ")
		if path == "" {
			return errors.New("save takes a name and a path, as in: save rv .metadata.resourceVersion")
		}
		s.saves[name] = path
	case "show", "sort", "mask", "only":
		return s.view.parse(word, argument)
	case "differs":
		mark, err := parseMark(argument)
		s.Marks = append(s.Marks, mark)
		return err
	default:
		return fmt.Errorf("unknown directive %q", word)
	}
	return nil
}

// Format returns the file's text, with each step's Recorded lines in place.
func (s *Script) Format() string {
	var text strings.Builder
	write := func(prefix string, lines []string) {
		for _, line := range lines {
			if line == "" {
				text.WriteString(strings.TrimSpace(prefix) + "\n")
			} else {
				text.WriteString(prefix + line + "\n")
			}
		}
	}
	for _, step := range s.Steps {
		write("", step.source)
		write("< ", step.Recorded)
		write("! ", step.own)
	}
	write("", s.trailer)
	return text.String()
}
