// Package docs holds the documentation to the product: its examples must pass `bulkhead config check`,
// and its links must lead somewhere.
package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

const root = "../.."

// readAll returns the content of each file in the repository that has one of the endings, by its path.
func readAll(t *testing.T, endings ...string) map[string]string {
	t.Helper()
	repository, files := os.DirFS(root), map[string]string{}
	err := fs.WalkDir(repository, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.IsDir() && slices.Contains([]string{".git", "bin", "data", "dist"}, name) {
			return fs.SkipDir
		}
		if !entry.IsDir() && slices.Contains(endings, path.Ext(name)) {
			content, err := fs.ReadFile(repository, name)
			files[name] = string(content)
			return err
		}
		return nil
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d files that end in %v: %v", len(files), endings, err)
	}
	return files
}

// block is fenced code in a page.
type block struct {
	line           int
	language, text string
}

var fence = regexp.MustCompile("^([ \t>]*)(```+|~~~+)\\s*(\\w*)")

// splitPage returns a page's fenced blocks, and the prose around them. A block that never ends is returned too.
func splitPage(page string) (blocks []block, prose string) {
	var indent, marker string
	for i, line := range slices.Collect(strings.Lines(page)) {
		found := fence.FindStringSubmatch(line)
		switch {
		case marker == "" && found != nil:
			indent, marker = found[1], found[2]
			blocks = append(blocks, block{line: i + 1, language: strings.ToLower(found[3])})
		case marker == "":
			prose += line
		case found != nil && strings.HasPrefix(found[2], marker) && found[3] == "":
			marker = ""
			prose += "\n"
		default:
			blocks[len(blocks)-1].text += strings.TrimPrefix(line, indent)
		}
	}
	return blocks, prose
}

func TestBlocksAreFoundWhereverTheyStand(t *testing.T) {
	blocks, prose := splitPage("a\n```yaml\nb: 1\n```\n- c\n  ~~~ YML\n  d:\n    e: 1\n  ~~~\n````\n```yaml\n````\n")
	want := []block{{2, "yaml", "b: 1\n"}, {6, "yml", "d:\n  e: 1\n"}, {10, "", "```yaml\n"}}
	if !slices.Equal(blocks, want) || prose != "a\n\n- c\n\n\n" {
		t.Errorf("got %+v and %q, want %+v", blocks, prose, want)
	}
}
