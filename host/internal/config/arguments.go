package config

import (
	"errors"
	"strings"

	"github.com/spf13/pflag"
)

// FlagError is pflag's error without the value, which may be a secret, of a flag whose dashes are mistyped.
func FlagError(err error) error {
	_, unknown := errors.AsType[*pflag.NotExistError](err)
	_, malformed := errors.AsType[*pflag.InvalidSyntaxError](err)
	if flag, _, hasValue := strings.Cut(err.Error(), "="); hasValue && (unknown || malformed) {
		return errors.New(flag)
	}
	return err
}
