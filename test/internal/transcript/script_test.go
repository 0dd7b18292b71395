package transcript

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestRecordingChangesOnlyTheAnswers(t *testing.T) {
	const text = "# Title.\nalone\n\nPOST /a\ndiffers b\n> {}\n< 201\n<\n< old\n! 200\n\n# Next.\nGET /b\n< 200\n\n# End.\n"
	for _, saved := range []string{text, "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n")} {
		path := filepath.Join(t.TempDir(), "case.txt")
		if err := os.WriteFile(path, []byte(saved), 0o600); err != nil {
			t.Fatal(err)
		}
		script, err := Load(path)
		if err != nil {
			t.Fatal(err)
		}
		if !script.Alone {
			t.Error("alone was not read")
		}
		script.Steps[0].Recorded[2] = "new"
		if got, want := script.Format(), strings.Replace(text, "old", "new", 1); got != want {
			t.Errorf("got\n%s\nwant\n%s", got, want)
		}
	}
}

func TestAMistakeInAScriptIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"# nothing":                "holds no request",
		"as alice\nGET /":          "case.txt:1",
		"GET /\n\nshwo head":       `case.txt:3: unknown directive "shwo"`,
		"GET /\nas mallory":        `no user "mallory"`,
		"GET /\nsend xml":          `"xml"`,
		"GET /\naccept xml":        `"xml"`,
		"GET /\nshow all":          `"all"`,
		"GET /\nsave rv":           "a name and a path",
		"GET /\nmask (":            "missing closing )",
		"GET /\ndiffers two words": "differs ANCHOR for REGEXP",
		"GET /\ndiffers":           "not a directive",
		"GET /\ndiffers a for [z":  "missing closing ]",
	} {
		if _, err := Parse("case.txt", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}
