package kubeflags

import (
	"encoding/csv"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

type outcome int

const (
	mapped outcome = iota
	ignored
	refused
)

// flag is one of kube-apiserver's.
type flag struct {
	name    string
	outcome outcome
	// note is the setting that the flag stands for, or why there is none.
	note string
	// bare flags need no argument.
	bare bool
	// apply gets one argument for each time that the flag was given. Its error follows the flag's name.
	apply func(c *Command, given []string) error
}

func (f flag) asSwitch() flag {
	f.bare = true
	return f
}

// onlyWith ignores the flag in the absence of another, as kube-apiserver does.
func (f flag) onlyWith(other string) flag {
	apply := f.apply
	f.apply = func(c *Command, given []string) error {
		if c.text(other) != "" {
			return apply(c, given)
		}
		if last(given) == "" {
			return nil
		}
		c.ignore(f.name, "it needs --"+other)
		return apply(&Command{}, given) // A mistake in it is still one.
	}
	return f
}

// unlessEmpty has an empty argument stand for the default.
func (f flag) unlessEmpty() flag { return f.onlyWith(f.name) }

// sets is a flag that stands for one setting.
func sets[T any](name, key string, read func(given []string) (T, error)) flag {
	return flag{name: name, note: key, apply: func(c *Command, given []string) error {
		value, err := read(given)
		if err == nil {
			c.set(name, key, value)
		}
		return err
	}}
}

func toggles(name, key string) flag { return sets(name, key, boolean).asSwitch() }

// partOf is a flag that is read together with others, once all are known.
func partOf(name, note string) flag {
	return flag{name: name, note: note, apply: func(*Command, []string) error { return nil }}
}

// ignores is a flag that tunes something which Bulkhead lacks. A quiet argument asks for what Bulkhead does anyway.
func ignores(name, why string, quiet ...string) flag {
	return flag{name: name, outcome: ignored, note: why, apply: func(c *Command, given []string) error {
		if !allAmong(given, quiet) {
			c.ignore(name, why)
		}
		return nil
	}}
}

// refuses is a flag that protects data or access in a way that Bulkhead can't.
func refuses(name, why string, harmless ...string) flag {
	note := why
	if len(harmless) > 0 {
		note += " (" + harmless[0] + " is accepted)"
	}
	return flag{name: name, outcome: refused, note: note, apply: func(_ *Command, given []string) error {
		if allAmong(given, harmless) {
			return nil
		}
		return fmt.Errorf("is not supported: %s; "+
			"remove the flag if you can do without it, or stay with kube-apiserver", why)
	}}
}

func allAmong(given, allowed []string) bool {
	return !slices.ContainsFunc(given, func(value string) bool {
		return value != "" && !slices.Contains(allowed, value)
	})
}

func last(given []string) string {
	if len(given) == 0 {
		return ""
	}
	return given[len(given)-1]
}

func text(given []string) (string, error) { return last(given), nil }

// repeated refuses a blank entry. Dropping it could leave an empty list, which often means "any".
func repeated(given []string) ([]string, error) {
	if slices.ContainsFunc(given, func(entry string) bool { return strings.TrimSpace(entry) == "" }) {
		return nil, errors.New("has a blank entry; fill it in or remove it")
	}
	return distinct(given), nil
}

// file is for a plugin's config, in which the host resolves no paths.
func file(given []string) (string, error) {
	if last(given) == "" {
		return "", nil
	}
	return filepath.Abs(last(given))
}

func list(given []string) ([]string, error) {
	all, err := entries(given)
	if err != nil {
		return nil, err
	}
	return repeated(all)
}

// looseList drops blank entries. It is for lists that restrict nothing, and that can't be empty.
func looseList(given []string) ([]string, error) {
	all, err := entries(given)
	return distinct(all), err
}

// entries joins arguments that are each a line of CSV.
func entries(given []string) ([]string, error) {
	var all []string
	for _, line := range given {
		if line == "" {
			continue
		}
		fields, err := csv.NewReader(strings.NewReader(line)).Read()
		if err != nil {
			return nil, fmt.Errorf("must be a list with commas between its entries: %w", err)
		}
		all = append(all, fields...)
	}
	return all, nil
}

func distinct(values []string) []string {
	kept := []string{}
	for _, value := range values {
		if value = strings.TrimSpace(value); value != "" && !slices.Contains(kept, value) {
			kept = append(kept, value)
		}
	}
	return kept
}

func boolean(given []string) (bool, error) {
	value, err := strconv.ParseBool(last(given))
	if err != nil {
		return false, fmt.Errorf("must be true or false, but is %q", last(given))
	}
	return value, nil
}

func number(given []string) (int, error) {
	value, err := strconv.ParseUint(last(given), 10, 31)
	if err != nil {
		return 0, fmt.Errorf("must be a whole number, but is %q", last(given))
	}
	return int(value), nil
}

func duration(given []string) (string, error) {
	value, err := time.ParseDuration(last(given))
	if err != nil {
		return "", fmt.Errorf("must be a duration with a unit, such as 90s, but is %q", last(given))
	}
	return value.String(), nil
}

// count reads a number of units as a duration.
func count(unit time.Duration) func([]string) (string, error) {
	return func(given []string) (string, error) {
		units, err := number(given)
		value := time.Duration(units) * unit
		if value/unit != time.Duration(units) {
			return "", fmt.Errorf("is too large: %d", units)
		}
		return value.String(), err
	}
}

// either reads a switch as one of two words.
func either(on, off string) func([]string) (string, error) {
	return func(given []string) (string, error) {
		value, err := boolean(given)
		if value {
			return on, err
		}
		return off, err
	}
}

// switches reads NAME=BOOL,... A name alone is on.
func switches(given []string) (map[string]bool, error) {
	values := map[string]bool{}
	for entry := range strings.SplitSeq(strings.Join(given, ","), ",") {
		name, state, _ := strings.Cut(entry, "=")
		on, err := strconv.ParseBool(strings.TrimSpace(state))
		if state != "" && err != nil {
			return nil, fmt.Errorf("must hold NAME=true or NAME=false, but has %q", entry)
		}
		if name = strings.TrimSpace(name); name != "" {
			values[name] = on || state == ""
		}
	}
	return values, nil
}
