package transcript

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pmezard/go-difflib/difflib"
)

const shownDiffLines = 40

// MarkKind is the reason why Bulkhead's answer is not the recorded one.
type MarkKind string

const (
	// Waits is for an answer that needs a feature which Bulkhead lacks.
	Waits MarkKind = "waits"
	// Differs is for a deliberate difference, which docs/compatibility.md declares.
	Differs MarkKind = "differs"
)

// Mark exempts an answer, or some of its lines, from matching the recording.
type Mark struct {
	Kind MarkKind
	// Name is the feature, or the anchor of the heading in docs/compatibility.md.
	Name string
	// Lines picks the lines that the mark covers. If it is nil the mark covers them all.
	Lines *regexp.Regexp
}

func parseMark(kind MarkKind, argument string) (Mark, error) {
	name, pattern, partial := strings.Cut(argument, " for ")
	mark := Mark{Kind: kind, Name: name}
	if strings.Contains(name, " ") {
		return mark, fmt.Errorf("write %q, or %q", kind+" NAME", kind+" NAME for REGEXP")
	}
	var err error
	if partial {
		mark.Lines, err = regexp.Compile(pattern)
	}
	return mark, err
}

// split separates the lines that the mark covers from the rest.
func (m Mark) split(lines []string) (covered, rest []string) {
	for _, line := range lines {
		if m.Lines == nil || m.Lines.MatchString(line) {
			covered = append(covered, line)
		} else {
			rest = append(rest, line)
		}
	}
	return covered, rest
}

// Waiting reports whether the whole answer waits for a feature.
func (s *Step) Waiting() bool {
	return slices.ContainsFunc(s.Marks, func(m Mark) bool { return m.Kind == Waits && m.Lines == nil })
}

// CheckReference compares kube-apiserver's answer with the recording. Marks play no part.
func (s *Step) CheckReference(answer []string) error {
	return difference("recorded", s.Recorded, answer)
}

// Check compares Bulkhead's answer with the recording, as the step's marks allow.
// A mark that is not needed is an error too.
func (s *Step) Check(answer []string) error {
	if len(s.Recorded) == 0 {
		return errors.New("no answer is recorded: run make record")
	}
	var problems []error
	var differing []string
	recorded := s.Recorded
	for _, mark := range s.Marks {
		var want, got []string
		want, recorded = mark.split(recorded)
		got, answer = mark.split(answer)
		if slices.Equal(want, got) {
			problems = append(problems, fmt.Errorf("the answer matches the recording: remove the mark \"%s %s\" and run make record", mark.Kind, mark.Name))
		} else if mark.Kind == Differs {
			differing = append(differing, got...)
		}
	}
	return errors.Join(append(problems, difference("declared", s.own, differing), difference("recorded", recorded, answer))...)
}

func difference(source string, want, got []string) error {
	if slices.Equal(want, got) {
		return nil
	}
	lines := []string{fmt.Sprintf("the answer (+) is not the %s one (-):", source)}
	for _, change := range difflib.NewMatcherWithJunk(want, got, false, nil).GetOpCodes() {
		if change.Tag == 'e' {
			continue
		}
		for _, line := range want[change.I1:change.I2] {
			lines = append(lines, "- "+line)
		}
		for _, line := range got[change.J1:change.J2] {
			lines = append(lines, "+ "+line)
		}
	}
	if hidden := len(lines) - shownDiffLines; hidden > 0 {
		lines = append(lines[:shownDiffLines], fmt.Sprintf("and %d more lines", hidden))
	}
	return errors.New(strings.Join(lines, "\n"))
}
