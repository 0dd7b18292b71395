// Package kubeflags turns kube-apiserver's command line into settings. Each of that program's flags is
// a row of one table: it is mapped onto settings, ignored with a warning, or refused by name.
package kubeflags

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// Name is the name under which the host takes this command line.
const Name = "kube-apiserver"

// Command is a command line that has been understood. With Help or Version, nothing else is set.
type Command struct {
	Help, Version bool
	// Warnings name the flags that have no effect.
	Warnings []string

	// given holds the arguments of each flag, in order.
	given map[string][]string
	// defaults are kube-apiserver's where Bulkhead's differ, and values are what the flags say.
	defaults, values []config.Value
}

// Parse touches no file.
func Parse(arguments []string) (*Command, error) {
	c := &Command{given: map[string][]string{}}
	if err := c.read(arguments); err != nil {
		return nil, fmt.Errorf("%w; see '%s --help'", err, Name)
	}
	c.Help, c.Version = c.isOn("help"), c.isOn("version")
	if c.Help || c.Version {
		return c, nil
	}
	var problems []error
	for _, f := range flags {
		if given := c.given[f.name]; len(given) > 0 {
			if err := f.apply(c, given); err != nil {
				problems = append(problems, fmt.Errorf("--%s %w", f.name, err))
			}
		}
	}
	if len(problems) > 0 {
		return nil, errors.Join(problems...)
	}
	return c, c.complete()
}

// Sources writes the files that the flags imply, and returns the layers of the settings. Variables
// override kube-apiserver's defaults, and flags override both. scratch is a private folder that
// lasts as long as the server; it becomes the data directory.
func (c *Command) Sources(environment []string, scratch string) (config.Sources, error) {
	if err := c.writeIssuer(scratch); err != nil {
		return config.Sources{}, err
	}
	if err := c.findCertificate(); err != nil {
		return config.Sources{}, err
	}
	c.assume("dataDir", scratch)
	return config.Sources{Defaults: c.defaults, Environment: environment, Flags: c.values}, nil
}

func (c *Command) read(arguments []string) error {
	set := pflag.NewFlagSet(Name, pflag.ContinueOnError)
	set.SetOutput(io.Discard)
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ReplaceAll(name, "_", "-"))
	})
	shorthands := map[string]string{"help": "h", "v": "v"}
	for _, f := range flags {
		set.FuncP(f.name, shorthands[f.name], "", func(value string) error {
			c.given[f.name] = append(c.given[f.name], value)
			return nil
		})
		if f.bare {
			set.Lookup(f.name).NoOptDefVal = "true"
		}
	}
	if err := set.Parse(arguments); err != nil {
		return config.FlagError(err)
	}
	for _, argument := range set.Args() {
		if argument != "" { // envtest's templates leave empty ones.
			return fmt.Errorf("unexpected argument %s; a switch is turned off as --NAME=false",
				configdecode.Quote(argument))
		}
	}
	return nil
}

// text is a flag's last argument, or empty.
func (c *Command) text(name string) string { return last(c.given[name]) }

func (c *Command) isOn(name string) bool { return c.text(name) != "" && c.text(name) != "false" }

func (c *Command) set(flag, key string, value any) {
	c.values = append(c.values, config.Value{Source: "--" + flag, Key: key, Value: value})
}

func (c *Command) assume(key string, value any) {
	c.defaults = append(c.defaults, config.Value{Source: Name + "'s default", Key: key, Value: value})
}

func (c *Command) ignore(flag, why string) {
	c.Warnings = append(c.Warnings, fmt.Sprintf("--%s has no effect: %s", flag, why))
}

// Usage lists every flag and what becomes of it. envtest reads it to learn which flags exist.
func Usage() string {
	var text strings.Builder
	text.WriteString("Bulkhead, with kube-apiserver's command line. Each flag takes what it takes there.\n" +
		"BULKHEAD_* variables reach the settings that have no flag.\n\nUsage:\n  " + Name + " [flags]\n")
	titles := []string{mapped: "work", ignored: "are ignored, with a warning", refused: "are refused"}
	for section, title := range titles {
		fmt.Fprintf(&text, "\nFlags that %s:\n", title)
		for _, f := range flags {
			if f.outcome == outcome(section) {
				fmt.Fprintf(&text, "  --%-48s %s\n", f.name, f.note)
			}
		}
	}
	return text.String()
}
