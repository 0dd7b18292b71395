package pluginhost

import (
	"context"
	"errors"
	"sync"
)

// ErrDisabled is the cause of a context that ended because its plugin is not enabled.
var ErrDisabled = errors.New("the plugin is not enabled")

// Handle is all that the rest of the host holds of a plugin, whatever its role. It stands for a key
// under `plugins`, so it outlasts every process and every reload. The supervisor keeps it current.
// It is safe for concurrent use, and the zero value is a plugin that is not enabled.
type Handle struct {
	// Socket leads to whichever process is in charge. It can be dialled before there is one.
	Socket string

	mu sync.Mutex
	// enabled stays true while the plugin restarts or is replaced: calls wait for it.
	enabled bool
	// unchanged ends when enabled changes.
	unchanged context.Context
	changed   context.CancelFunc

	running, replacing bool
	epoch              int64
}

// Enabled reports whether the settings in force have the plugin on.
func (h *Handle) Enabled() bool {
	enabled, _ := h.presence()
	return enabled
}

func (h *Handle) presence() (enabled bool, unchanged context.Context) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unchanged == nil {
		h.unchanged, h.changed = context.WithCancel(context.Background())
	}
	return h.enabled, h.unchanged
}

// Bind returns a context for a call to the plugin. It ends, with the cause ErrDisabled, once the
// plugin is not enabled, so that the call does not wait for a process that will never come.
func (h *Handle) Bind(ctx context.Context) (context.Context, context.CancelFunc) {
	enabled, unchanged := h.presence()
	ctx, cancel := context.WithCancelCause(ctx)
	if !enabled {
		cancel(ErrDisabled)
	}
	disarm := context.AfterFunc(unchanged, func() { cancel(ErrDisabled) })
	return ctx, func() {
		disarm()
		cancel(nil)
	}
}

// While calls work each time that the plugin becomes enabled, with a context as Bind gives, and
// returns when ctx has ended.
func (h *Handle) While(ctx context.Context, work func(context.Context)) {
	for ctx.Err() == nil {
		enabled, unchanged := h.presence()
		if enabled {
			bound, cancel := h.Bind(ctx)
			work(bound)
			cancel()
		}
		select {
		case <-unchanged.Done():
		case <-ctx.Done():
		}
	}
}

// Epoch tells the plugin's processes apart: what was learnt after one call still holds if a later
// call returns the same epoch. running is false while no process is in charge.
//
// During a replacement no two calls return the same, because the process that answers then need not
// be the one in charge: calls stay with the old one until it drains.
func (h *Handle) Epoch() (epoch int64, running bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.replacing {
		h.epoch++
	}
	return h.epoch, h.running
}

// SetEnabled is for the supervisor.
func (h *Handle) SetEnabled(enabled bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.enabled != enabled && h.unchanged != nil {
		h.changed()
		h.unchanged = nil
	}
	h.enabled = enabled
}

// SetRunning is for the supervisor, whenever a process takes charge or loses it.
func (h *Handle) SetRunning(running bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.running = running
	h.epoch++
}

// SetReplacing is for the supervisor, from before a successor is launched until one process is left.
func (h *Handle) SetReplacing(replacing bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.replacing = replacing
	h.epoch++
}
