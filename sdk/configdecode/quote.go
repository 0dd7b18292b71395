package configdecode

import (
	"regexp"
	"strconv"
	"strings"
)

var (
	plainKey = regexp.MustCompile(`^[\pL\pN_./\[\]-]*$`)
	// An address has colons, but no place for a user, a password or a query.
	address = regexp.MustCompile(`^([a-z]+://)?(\[[0-9a-fA-F:.]+\]|[\w.*-]*)(:\d{0,5})?(/[\w./-]*)?$`)
)

// maxShown is longer than any name that a setting takes, and shorter than most keys and tokens.
const maxShown = 80

// Quote is strconv.Quote for a value that an error shows. A slip can put a DSN or the next line's
// password in any setting, so it leaves out what has the form of one.
func Quote(value string) string {
	if address.MatchString(value) && len(value) <= maxShown {
		return strconv.Quote(value)
	}
	end := strings.IndexAny(value, ":=@\n")
	switch {
	case end < 0 && len(value) <= maxShown:
		return strconv.Quote(value)
	case end > 0 && end <= maxShown && value[end] == ':':
		return strconv.Quote(value[:end]+":...") + " (the rest may be a secret)"
	}
	return "text that may be a secret"
}

// ShowKey returns as much of a written key as an error may show. With no space after its colon, a key
// runs on into its value.
func ShowKey(key string) string {
	if plainKey.MatchString(key) {
		return key
	}
	if end := strings.IndexAny(key, ": "); end > 0 && plainKey.MatchString(key[:end]) {
		return key[:end+1] + "..."
	}
	return "..."
}
