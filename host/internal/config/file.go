package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

const maxFileBytes = 1 << 20

// addFile reads the config file at path.
func (l *layer) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("reading the config file: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return fmt.Errorf("%s is larger than 1 MiB; is it the config file?", path)
	}
	if err == nil {
		content, err = textfile.Decode(content)
	}
	if err != nil {
		return fmt.Errorf("reading the config file: %w", err)
	}
	if err := checkText(string(content)); err != nil {
		return fmt.Errorf("%s: %w; save the file as UTF-8", path, err)
	}
	root, err := parseDocument(string(content))
	if err != nil {
		return fmt.Errorf("%s: %w%s", path, err, syntaxHint(string(content)))
	}
	base := filepath.Dir(path)
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		base = "" // A pipe has no folder of its own.
	}
	return l.add(root, reader{source: path, hasLines: true, base: base})
}

// checkText names the line and the cause, which the YAML parser does not.
func checkText(text string) error {
	for i, line := range strings.Split(text, "\n") {
		if strings.Contains(line, "\x00") {
			return fmt.Errorf("line %d has a zero byte, as UTF-16 with no byte order mark does", i+1)
		}
		if !utf8.ValidString(line) {
			return fmt.Errorf("line %d is not UTF-8 text", i+1)
		}
	}
	return nil
}

// syntaxHint names the leftovers of copying and pasting that the parser's own message does not.
func syntaxHint(text string) string {
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(strings.TrimLeft(line, " "), "#")
		switch {
		case strings.HasPrefix(line, "\t"):
			return fmt.Sprintf(" (line %d is indented with a tab; use spaces)", i+1)
		case strings.Contains(line, noBreakSpace):
			return fmt.Sprintf(" (line %d has a no-break space; use a plain one)", i+1)
		case strings.HasPrefix(line, "```"):
			return fmt.Sprintf(" (line %d is a Markdown fence; remove it)", i+1)
		}
	}
	return ""
}
