// Command bulkhead-doorman refuses the requests of one user. It is written to the first release's
// docs/writing-plugins.md, and must compile as it is: never edit it to follow a change of the SDK.
package main

import (
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

type config struct {
	Unwelcome string `json:"unwelcome"`
	Message   string `json:"message"`
}

func (c config) validate() error {
	if c.Unwelcome == "" {
		return errors.New("unwelcome must name a user")
	}
	return nil
}

type doorman struct{ config }

var _ flowcontrol.Dumper = doorman{}

func (d doorman) Ask(request flowcontrol.Request, decide func(flowcontrol.Decision)) (end func()) {
	if request.User == d.Unwelcome {
		decide(flowcontrol.Decision{RetryAfter: 7 * time.Second, Message: d.Message})
	} else {
		decide(flowcontrol.Decision{Admit: true})
	}
	return nil
}

func (doorman) Resume(flowcontrol.Request) (end func()) { return nil }

func (d doorman) Dump(name string, _ url.Values) ([]byte, bool) {
	return []byte(d.Unwelcome), name == "unwelcome"
}

func start(_ context.Context, env plugin.Env, c config) (plugin.Instance[flowcontrol.Controller], error) {
	env.Metrics.MustRegister() // That it compiles is all that matters.
	env.Logger.Info("at the door", "folder", env.DataDir, "as", env.API.User)
	idle := func(context.Context) error { return nil }
	return plugin.Instance[flowcontrol.Controller]{
		Service: doorman{c},
		Hooks:   []plugin.Hook{{Name: "unlock", Run: idle}},
		Loops:   []plugin.Loop{{Name: "sweep", Interval: time.Minute, Run: idle}},
		Stop:    idle,
	}, nil
}

func main() {
	flowcontrol.Serve(plugin.Definition[config, flowcontrol.Controller]{
		Name:     "doorman",
		Defaults: config{Message: "Not tonight."},
		Validate: config.validate,
		Start:    start,
	})
}
