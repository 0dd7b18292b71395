package cacher

import (
	"fmt"
	"strings"

	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/layout"
	"github.com/bulkhead-project/bulkhead/plugins/cacher/internal/resource"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// state is one list of storage, and the events since. All resources share its revision, so a quiet
// one is as current as the busiest.
type state struct {
	config           config.Config
	listed, revision int64
	// resources is keyed by place, and has nil for those left uncached.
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

// at returns the resource at a place, or nil if that is uncached. One with no keys yet is empty.
func (s *state) at(place string) *held {
	found, known := s.resources[place]
	if known || place == "" {
		return found
	}
	place = strings.Clone(place)
	name := layout.Name(place)
	if policy := s.config.For(name); policy.Cached {
		found = &held{
			Resource: resource.New(resource.NewWindow(s.listed, policy.Duration, policy.Bytes)), name: name,
			policy: policy,
		}
	}
	s.resources[place] = found
	return found
}

func (h *held) tooOld(revision int64) error {
	return fmt.Errorf("%w: the window of %s begins after revision %d, not %d",
		cache.ErrNotHeld, h.name, h.Floor(), revision)
}
