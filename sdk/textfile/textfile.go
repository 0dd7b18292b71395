// Package textfile reads files that people write, whichever editor saved them.
package textfile

import (
	"bytes"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read is os.ReadFile and Decode.
func Read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Decode(content)
}

// Decode returns UTF-8 with no byte order mark, not even those inside a bundle that was joined
// from several files. Content that has no mark is returned as it is.
func Decode(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return bytes.ReplaceAll(text, []byte("\ufeff"), nil), err
}
