package chain

import (
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	for names, want := range map[string]string{
		strings.Join(Default(), " "):                     "",
		"request-info authenticate authorize":            "",
		"authenticate request-info limit authorize cors": "",
		"":                                    `"authenticate" is missing`,
		"request-info authenticate":           `"authorize" is missing`,
		"authenticate authorize":              `"request-info" is missing`,
		"request-info authenticate authorise": `unknown stage "authorise"`,
		"request-info authenticate authorize authenticate":      `"authenticate" is listed twice`,
		"request-info authorize authenticate":                   `"authenticate" must come before "authorize"`,
		"request-info impersonate authenticate authorize":       `"authenticate" must come before "impersonate"`,
		"request-info authenticate authorize impersonate":       `"impersonate" must come before "authorize"`,
		"authenticate request-info audit authorize":             `"request-info" must come before "authenticate"`,
		"request-info authenticate authorize audit":             `"audit" must come before "authorize"`,
		"request-info authenticate impersonate audit authorize": `"audit" must come before "impersonate"`,
		"authenticate authorize request-info":                   `"request-info" must come before "authorize"`,
		"authenticate impersonate request-info authorize":       `"request-info" must come before "impersonate"`,
		"timeout request-info authenticate authorize":           `"request-info" must come before "timeout"`,
		"drain request-info authenticate authorize":             `"request-info" must come before "drain"`,
		"request-info limit authenticate authorize":             `"authenticate" must come before "limit"`,
	} {
		err := Validate(strings.Fields(names), "limit")
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("[%s]: got %v, want %q", names, err, want)
		}
	}
	if err := Validate(Default(), "authorize"); err == nil {
		t.Error("a plugin may take the place of authorization")
	}
}
