package main

import (
	"fmt"
	"strings"

	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/resource"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// state is one list of storage, and the events since. All resources share its revision, so a quiet
// one is as current as the busiest.
type state struct {
	layout           *stored.Layout
	config           config.Config
	listed, revision int64
	// resources is keyed by prefix, and has nil for those left uncached.
	resources map[string]*held
	// dropped is closed when the state is given up for a new list.
	dropped chan struct{}
}

// held is a resource that is cached.
type held struct {
	*resource.Resource
	name     string
	policy   config.Policy
	changed  signal
	watchers int
	// refilling is non-nil while history is being read, and refills counts the times that it was.
	refilling chan struct{}
	refills   int
}

// at returns the resource with a prefix, or nil if that is uncached. One with no keys yet is empty.
func (s *state) at(prefix string) *held {
	found, known := s.resources[prefix]
	if known || prefix == "" {
		return found
	}
	prefix = strings.Clone(prefix)
	name := s.layout.Name(prefix)
	if policy := s.config.For(name); policy.Cached {
		window := resource.NewWindow(s.listed, policy.Duration, policy.Bytes)
		found = &held{Resource: resource.New(window), name: name, policy: policy}
	}
	s.resources[prefix] = found
	return found
}

func (h *held) tooOld(revision int64) error {
	return fmt.Errorf("%w: the window of %s begins after revision %d, not %d",
		cache.ErrNotHeld, h.name, h.Floor(), revision)
}
