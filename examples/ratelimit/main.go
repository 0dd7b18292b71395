// Command bulkhead-ratelimit is a flow-control plugin that limits each user's rate of requests.
package main

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

type config struct {
	PerSecond    float64  `json:"perSecond"`
	Burst        int      `json:"burst"`
	ExemptGroups []string `json:"exemptGroups"`
}

func (c config) validate() error {
	if c.PerSecond < 0.001 {
		return errors.New("perSecond must be at least 0.001")
	}
	if c.Burst < 1 {
		return errors.New("burst must be at least 1")
	}
	return nil
}

func start(_ context.Context, _ plugin.Env, c config) (plugin.Instance[flowcontrol.Controller], error) {
	l := newLimiter(c, time.Now)
	return plugin.Instance[flowcontrol.Controller]{
		Service: l,
		Loops:   []plugin.Loop{{Name: "forget-idle-users", Interval: time.Minute, Run: l.forgetIdle}},
	}, nil
}

func main() {
	flowcontrol.Serve(plugin.Definition[config, flowcontrol.Controller]{
		Name:     "ratelimit",
		Defaults: config{PerSecond: 10, Burst: 20, ExemptGroups: []string{"system:masters"}},
		Validate: config.validate,
		Start:    start,
	})
}
