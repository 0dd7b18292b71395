// Package config holds the plugin's settings.
package config

import (
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

// The values of Config.Policy.
const (
	PriorityAndFairness = "priority-and-fairness"
	MaxInFlight         = "max-in-flight"
)

// maxLimit keeps sums and products of limits far from overflow.
const maxLimit = 1_000_000_000

// Config is the plugin's `config`.
type Config struct {
	Policy string `json:"policy"`
	// Under PriorityAndFairness, only the sum of the two limits counts: it is the server's seats.
	MaxRequestsInFlight         int `json:"maxRequestsInFlight"`
	MaxMutatingRequestsInFlight int `json:"maxMutatingRequestsInFlight"`
}

// Defaults are kube-apiserver's.
func Defaults() Config {
	return Config{Policy: PriorityAndFairness, MaxRequestsInFlight: 400, MaxMutatingRequestsInFlight: 200}
}

// Seats is what the priority levels share.
func (c Config) Seats() int { return c.MaxRequestsInFlight + c.MaxMutatingRequestsInFlight }

// Validate names the key that is wrong.
func (c Config) Validate() error {
	switch {
	case c.Policy != PriorityAndFairness && c.Policy != MaxInFlight:
		return fmt.Errorf("policy: unknown policy %s: choose %s or %s",
			configdecode.Quote(c.Policy), PriorityAndFairness, MaxInFlight)
	case c.MaxRequestsInFlight < 0 || c.MaxRequestsInFlight > maxLimit:
		return fmt.Errorf("maxRequestsInFlight is %d: it must be from 0 to %d", c.MaxRequestsInFlight, maxLimit)
	case c.MaxMutatingRequestsInFlight < 0 || c.MaxMutatingRequestsInFlight > maxLimit:
		return fmt.Errorf("maxMutatingRequestsInFlight is %d: it must be from 0 to %d",
			c.MaxMutatingRequestsInFlight, maxLimit)
	case c.Policy == PriorityAndFairness && c.Seats() == 0:
		return errors.New("maxRequestsInFlight and maxMutatingRequestsInFlight are both 0, " +
			"which leaves the priority levels no seats: " +
			"raise one, or use policy max-in-flight, where 0 means no limit")
	}
	return nil
}
