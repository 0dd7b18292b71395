package transcript

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	generatedSuffixLength = 5
	// Scripts write their own times far from the present, so that those stay visible.
	clockWindow = 48 * time.Hour
)

var (
	uidPattern  = regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}`)
	timePattern = regexp.MustCompile(`\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z`)
	agePattern  = regexp.MustCompile(`^(\d+[smhdy])+$`)
	// Columns of a Table that show the time since something.
	ageColumns = []string{"Age", "Last Seen", "First Seen", "Duration", "Last Schedule", "TimeAdded"}

	// Random parts of messages and of unparsed bodies. Each replaces its pattern's second group.
	textMasks = []struct {
		pattern     *regexp.Regexp
		placeholder string
	}{
		{regexp.MustCompile(`(resourceVersion\\*"?: ?\\*"?)(\d+)`), "<revision>"},
		{regexp.MustCompile(`(current: )(\d+)`), "<revision>"},
		{regexp.MustCompile(`(kube-api-access-)([a-z0-9]{5})\b`), "<random>"},
		{regexp.MustCompile(`(hash=)([0-9A-F]{16,})`), "<hash>"},
	}
	quotedVersion = regexp.MustCompile(`(ResourceVersion in (?:the precondition|precondition|record|object meta):? \(?)(\d+)`)
)

// masker replaces what is random in one script's answers. A UID or an object's resourceVersion
// becomes the object's name and a number that counts its distinct values, so equal values stay
// equal, different ones stay different, and a mismatch in one object does not renumber the others.
type masker struct {
	address      string
	placeholders map[string]string // by kind and value
	counts       map[string]int    // by kind and object name
	generated    []string          // pairs of a generated name and its placeholder
}

func newMasker(address string) *masker {
	return &masker{address: address, placeholders: map[string]string{}, counts: map[string]int{}}
}

func (m *masker) number(kind, owner, value string) string {
	key := kind + ":" + value
	if m.placeholders[key] == "" {
		label := kind + ":" + owner
		m.counts[label]++
		m.placeholders[key] = fmt.Sprintf("<%s#%d>", label, m.counts[label])
	}
	return m.placeholders[key]
}

// document masks a parsed answer in place.
func (m *masker) document(root *node) {
	root.walk(func(n *node) {
		if n.key == "metadata" {
			m.metadata(n)
		}
		if columns := n.field("columnDefinitions"); columns != nil {
			maskAges(n, columns)
		}
	})
	root.walk(func(n *node) {
		if n.kind == stringNode {
			n.text = m.text(n.text)
		}
	})
}

func (m *masker) metadata(metadata *node) {
	name := metadata.field("name").value()
	if prefix := metadata.field("generateName").value(); prefix != "" {
		name = m.generatedName(prefix, name)
	}
	if uid := metadata.field("uid").value(); uidPattern.MatchString(uid) {
		m.number("uid", name, uid)
	}
	if version := metadata.field("resourceVersion"); isRevision(version.value()) {
		if name == "" {
			// A list or a bookmark: its revision moves with the server's own writes.
			version.text = "<revision>"
		} else {
			version.text = m.number("rv", name, version.text)
		}
	}
	if token := metadata.field("continue"); token.value() != "" {
		token.text = "<continue>"
	}
	// The server orders managers by the second in which they wrote, which is as random as the time.
	slices.SortStableFunc(metadata.field("managedFields").elements(), func(a, b *node) int {
		by := func(key string) int { return strings.Compare(a.field(key).value(), b.field(key).value()) }
		return cmp.Or(by("operation"), by("manager"), by("apiVersion"), by("subresource"))
	})
}

func isRevision(text string) bool {
	return text != "" && text[0] != '0' && strings.Trim(text, "0123456789") == ""
}

// generatedName returns the placeholder of a name that was made from prefix, and any other name as it is.
func (m *masker) generatedName(prefix, name string) string {
	stem := name[:max(0, len(name)-generatedSuffixLength)]
	if stem == "" || !strings.HasPrefix(prefix, stem) {
		return name
	}
	placeholder := stem + m.number("random", "", name)
	if !slices.Contains(m.generated, name) {
		m.generated = append(m.generated, name, placeholder)
	}
	return placeholder
}

func maskAges(table, columns *node) {
	for _, row := range table.field("rows").elements() {
		for i, cell := range row.field("cells").elements() {
			// The rows of IPAddresses end in an age that has no column.
			isAge := i >= len(columns.children) || slices.Contains(ageColumns, columns.children[i].field("name").value())
			if isAge && agePattern.MatchString(cell.text) {
				cell.text = "<age>"
			}
		}
	}
}

// text masks a string value, a header or a body that is not parsed.
func (m *masker) text(text string) string {
	text = strings.ReplaceAll(text, m.address, "<server>")
	for pair := range slices.Chunk(m.generated, 2) {
		text = strings.ReplaceAll(text, pair[0], pair[1])
	}
	text = uidPattern.ReplaceAllStringFunc(text, func(uid string) string { return m.number("uid", "", uid) })
	text = timePattern.ReplaceAllStringFunc(text, func(stamp string) string {
		if at, err := time.Parse(time.RFC3339, stamp); err == nil && time.Since(at).Abs() < clockWindow {
			return "<time>"
		}
		return stamp
	})
	text = quotedVersion.ReplaceAllStringFunc(text, func(match string) string {
		parts := quotedVersion.FindStringSubmatch(match)
		return parts[1] + cmp.Or(m.placeholders["rv:"+parts[2]], parts[2])
	})
	for _, mask := range textMasks {
		text = mask.pattern.ReplaceAllString(text, "${1}"+mask.placeholder)
	}
	return text
}
