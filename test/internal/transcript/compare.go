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

// Mark says that an answer, or some of its lines, differs from the recording on purpose.
type Mark struct {
	// Anchor is that of the heading which declares the difference in the page on compatibility.
	Anchor string
	// Lines picks the lines that the mark covers. If it is nil the mark covers them all.
	Lines *regexp.Regexp
}

func parseMark(argument string) (Mark, error) {
	anchor, pattern, partial := strings.Cut(argument, " for ")
	mark := Mark{Anchor: anchor}
	if strings.Contains(anchor, " ") {
		return mark, errors.New(`write "differs ANCHOR", or "differs ANCHOR for REGEXP"`)
	}
	var err error
	if partial {
		mark.Lines, err = regexp.Compile(pattern)
	}
	return mark, err
}

// split separates the lines that the mark covers from the others.
func (m Mark) split(lines []string) (covered, others []string) {
	for _, line := range lines {
		if m.Lines == nil || m.Lines.MatchString(line) {
			covered = append(covered, line)
		} else {
			others = append(others, line)
		}
	}
	return covered, others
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
			problems = append(problems, fmt.Errorf("the answer matches the recording: remove the mark \"differs %s\" and run make record", mark.Anchor))
		} else {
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
