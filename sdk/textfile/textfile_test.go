package textfile

import "testing"

func TestEveryMarkedFormReadsAsThePlainOne(t *testing.T) {
	for _, saved := range []string{"aé", "\ufeffaé", "\ufeffa\ufeffé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9"} {
		if text, err := Decode([]byte(saved)); err != nil || string(text) != "aé" {
			t.Errorf("%q: got %q, %v", saved, text, err)
		}
	}
}
