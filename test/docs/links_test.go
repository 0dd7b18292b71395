package docs

import (
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/russross/blackfriday/v2"
)

func TestLinksResolve(t *testing.T) {
	t.Parallel()
	pages, count := readAll(t, ".md"), 0
	for _, name := range slices.Sorted(maps.Keys(pages)) {
		links, _ := outline(pages[name])
		for _, link := range links {
			count++
			if err := resolve(pages, name, link); err != nil {
				t.Errorf("%s links to %s: %v", name, link, err)
			}
		}
	}
	if count == 0 {
		t.Error("no link was found")
	}
}

// pagePath matches a path from the repository's top, or a relative one that leads there, but no URL's tail.
var pagePath = regexp.MustCompile(`(?:[^\w/]|\.\./)(docs/[\w/-]+\.(?:md|svg)(?:#[\w-]+)?)`)

func TestPagesThatSourcesNameExist(t *testing.T) {
	t.Parallel()
	pages, count := readAll(t, ".md"), 0
	sources := readAll(t, ".go", ".proto", ".sh", ".yaml", ".service", ".txt")
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if strings.HasPrefix(name, "test/sdk/testdata/") {
			continue // These programs follow the pages of an earlier release.
		}
		for _, found := range pagePath.FindAllStringSubmatch(sources[name], -1) {
			count++
			if err := resolve(pages, "README.md", found[1]); err != nil {
				t.Errorf("%s names %s: %v", name, found[1], err)
			}
		}
	}
	if count == 0 {
		t.Error("no source names a page")
	}
}

func TestBrokenLinksAreCaught(t *testing.T) {
	pages := map[string]string{"README.md": "# A `b.c`, and_d\n\n## Twice\n\n## Twice\n\n```sh\n# comment\n```\n"}
	for link, resolves := range map[string]bool{
		"#a-bc-and_d": true, "README.md#twice-1": true, "config.yaml": true, "docs": true,
		"https://example.com/a": true,

		"#twice-2": false, "#comment": false, "missing.md": false, "config.yaml#a": false, "..": false,
	} {
		if err := resolve(pages, "README.md", link); (err == nil) != resolves {
			t.Errorf("%s: %v", link, err)
		}
	}
	links, _ := outline("[a](b) ![c](d) `[e](f)` [g][h] <img src=\"i\">\n\n[h]: j\n")
	if want := []string{"b", "d", "j", "i"}; !slices.Equal(links, want) {
		t.Errorf("found the links %q, want %q", links, want)
	}
}

// resolve says why a link in the page at from leads nowhere. A link to another site is not followed.
func resolve(pages map[string]string, from, link string) error {
	parsed, err := url.Parse(link)
	if err != nil || parsed.IsAbs() {
		return err
	}
	target := from
	if parsed.Path != "" {
		target = path.Join(path.Dir(from), parsed.Path)
	}
	if _, err := os.Stat(filepath.Join(root, target)); err != nil || !filepath.IsLocal(target) {
		return fmt.Errorf("the repository has no %s", target)
	}
	if parsed.Fragment == "" {
		return nil
	}
	if _, anchors := outline(pages[target]); !slices.Contains(anchors, parsed.Fragment) {
		return fmt.Errorf("%s has no such heading; it has %s", target, strings.Join(anchors, ", "))
	}
	return nil
}

var (
	htmlLink    = regexp.MustCompile(`\b(?:href|src|srcset)="([^"]*)"`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// outline returns where a page's links and images lead, and the anchors that GitHub gives its headings.
func outline(page string) (links, anchors []string) {
	_, prose := splitPage(page)
	uses := map[string]int{}
	document := blackfriday.New(blackfriday.WithExtensions(blackfriday.CommonExtensions)).Parse([]byte(prose))
	for _, node := range descendants(document) {
		switch node.Type {
		case blackfriday.Link, blackfriday.Image:
			links = append(links, string(node.Destination))
		case blackfriday.HTMLSpan, blackfriday.HTMLBlock:
			for _, found := range htmlLink.FindAllSubmatch(node.Literal, -1) {
				links = append(links, string(found[1]))
			}
		case blackfriday.Heading:
			var title string
			for _, part := range descendants(node) {
				title += string(part.Literal)
			}
			anchor := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
			earlier := uses[anchor]
			uses[anchor]++
			if earlier > 0 {
				anchor = fmt.Sprintf("%s-%d", anchor, earlier)
			}
			anchors = append(anchors, anchor)
		}
	}
	return links, anchors
}

func descendants(node *blackfriday.Node) (nodes []*blackfriday.Node) {
	for child := node.FirstChild; child != nil; child = child.Next {
		nodes = append(append(nodes, child), descendants(child)...)
	}
	return nodes
}
