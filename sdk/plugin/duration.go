package plugin

import (
	"fmt"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// Duration is a time.Duration that a config writes with its unit, such as "5m" or "1.5s".
type Duration time.Duration

// String returns the duration as a config writes it.
func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%s is not a duration: write a number and a unit, such as 30s or 5m",
			configdecode.Quote(string(text)))
	}
	*d = Duration(parsed)
	return nil
}
