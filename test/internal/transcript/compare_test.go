package transcript

import (
	"strings"
	"testing"
)

func mustParse(t *testing.T, text string) *Script {
	t.Helper()
	script, err := Parse("case.txt", text)
	if err != nil {
		t.Fatal(err)
	}
	return script
}

func TestCheck(t *testing.T) {
	const recording = "< 200\n< pods\n< widgets\n"
	cases := []struct{ name, lines, answer, problem string }{
		{"the same", recording, "200 pods widgets", ""},
		{"another status", recording, "404 pods widgets", "- 200\n+ 404"},
		{"a missing line", recording, "200 pods", "- widgets"},
		{"an extra line", recording, "200 pods widgets more", "+ more"},
		{"another order", recording, "200 widgets pods", "not the recorded one"},
		{"no recording", "", "", "run make record"},
		{"a line is missing", "differs crds for ^wid\n" + recording, "200 pods", ""},
		{"a line is missing, another is wrong", "differs crds for ^wid\n" + recording, "200", "- pods"},
		{"a line is said to differ, but is there", "differs crds for ^wid\n" + recording, "200 pods widgets", `remove the mark "differs crds"`},
		{"a mark covers nothing", "differs crds for ^none\n" + recording, "200 pods widgets", "remove the mark"},
		{"differing as declared", "differs gone\n" + recording + "! 410", "410", ""},
		{"differing otherwise", "differs gone\n" + recording + "! 410", "500", "- 410\n+ 500"},
		{"differing, with no answer declared", "differs gone\n" + recording, "410", "not the declared one"},
		{"not differing", "differs gone\n" + recording + "! 200\n! pods\n! widgets", "200 pods widgets", "remove the mark"},
		{"a line differs", "differs gadgets for dgets\n" + recording + "! gadgets", "200 pods gadgets", ""},
		{"a line differs, another is wrong", "differs gadgets for dgets\n" + recording + "! gadgets", "200 gadgets", "- pods"},
		{"a declared answer without a mark", recording + "! 410", "200 pods widgets", "not the declared one"},
	}
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			err := mustParse(t, "GET /\n"+c.lines).Steps[0].Check(strings.Fields(c.answer))
			if (err == nil) != (c.problem == "") || (err != nil && !strings.Contains(err.Error(), c.problem)) {
				t.Errorf("got %v, want %q", err, c.problem)
			}
		})
	}
}

func TestMarksDoNotExcuseTheReference(t *testing.T) {
	step := mustParse(t, "GET /\ndiffers crds\n< 200\n! 404").Steps[0]
	if step.CheckReference([]string{"404"}) == nil {
		t.Error("a wrong answer passed")
	}
	if err := step.CheckReference([]string{"200"}); err != nil {
		t.Error(err)
	}
}
