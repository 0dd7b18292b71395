// Package presence tells the host's clients of optional plugins whether theirs is enabled, which a
// reload can change. A plugin that is restarting or being replaced is still enabled: calls wait.
package presence

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
)

// ErrDisabled is the cause of a context that ended because its plugin is not enabled.
var ErrDisabled = errors.New("the plugin is not enabled")

// Set holds a Plugin for each name. The zero value has none enabled.
type Set struct {
	mu      sync.Mutex
	plugins map[string]*Plugin
}

// Plugin is whether one plugin is enabled. It is safe for concurrent use.
type Plugin struct{ current atomic.Pointer[period] }

// period lasts from one change to the next.
type period struct {
	enabled bool
	over    context.Context
	end     context.CancelFunc
}

// Plugin returns the same value for a name each time, whether or not the settings have it.
func (s *Set) Plugin(name string) *Plugin {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.plugin(name)
}

func (s *Set) plugin(name string) *Plugin {
	if s.plugins == nil {
		s.plugins = map[string]*Plugin{}
	}
	if s.plugins[name] == nil {
		s.plugins[name] = &Plugin{}
		s.plugins[name].set(false)
	}
	return s.plugins[name]
}

// Update enables the named plugins and disables all others.
func (s *Set) Update(enabled []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range enabled {
		s.plugin(name)
	}
	for name, plugin := range s.plugins {
		plugin.set(slices.Contains(enabled, name))
	}
}

func (p *Plugin) set(enabled bool) {
	old := p.current.Load()
	if old != nil && old.enabled == enabled {
		return
	}
	next := &period{enabled: enabled}
	next.over, next.end = context.WithCancel(context.Background())
	p.current.Store(next)
	if old != nil {
		old.end()
	}
}

// Enabled is cheap enough to ask on every request.
func (p *Plugin) Enabled() bool { return p.current.Load().enabled }

// Bind returns a context for a call to the plugin. It ends, with the cause ErrDisabled, once the
// plugin is not enabled, so that the call does not wait for a process that will never come.
func (p *Plugin) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	return p.current.Load().bind(ctx)
}

func (p *period) bind(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if !p.enabled {
		cancel(ErrDisabled)
	}
	disarm := context.AfterFunc(p.over, func() { cancel(ErrDisabled) })
	return ctx, func() {
		disarm()
		cancel(nil)
	}
}

// While calls work each time that the plugin becomes enabled, with a context as Bind gives, and
// returns when ctx has ended.
func (p *Plugin) While(ctx context.Context, work func(context.Context)) {
	for ctx.Err() == nil {
		now := p.current.Load()
		if now.enabled {
			bound, cancel := now.bind(ctx)
			work(bound)
			cancel()
		}
		select {
		case <-now.over.Done():
		case <-ctx.Done():
		}
	}
}
