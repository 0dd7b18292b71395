// Package textfile reads files that people write, whichever editor saved them.
package textfile

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read is os.ReadFile and Decode.
func Read(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, cmp.Or(CheckPath(path), err)
	}
	return Decode(content)
}

// ReadSecret is Read for a file that holds only a secret. Its error does not quote a path that leads
// nowhere, which may be the secret itself, given to the wrong key.
func ReadSecret(path string) ([]byte, error) {
	text, err := Read(path)
	if failure, found := errors.AsType[*fs.PathError](err); found {
		if _, missing := os.Lstat(path); missing != nil {
			return nil, fmt.Errorf("%w; give the path of a file, not what it holds", failure.Err)
		}
	}
	return text, err
}

// notPaths mark several lines, a URL, PEM, and PEM in base64.
var notPaths = []string{"\n", "://", "-----BEGIN", "LS0tLS1CRUdJT"}

// CheckPath refuses a URL or a file's content in the place of a path, before an error can quote it.
func CheckPath(path string) error {
	if slices.ContainsFunc(notPaths, func(mark string) bool { return strings.Contains(path, mark) }) {
		return errors.New("takes a path, but was given a URL, several lines or the content of a PEM file")
	}
	return nil
}

// Decode returns UTF-8 with no byte order mark, not even those inside a bundle that was joined
// from several files. Content that has no mark is returned as it is.
func Decode(content []byte) ([]byte, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	return bytes.ReplaceAll(text, []byte("\ufeff"), nil), err
}
