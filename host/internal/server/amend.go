package server

import "context"

// amend swaps the current generation for a copy in which edit has replaced some part. It reads no
// settings and no file, so what waits for a reload goes on waiting. After an error nothing has changed.
// It takes its turn with the reloads, so it must not be called from one, nor waited for by the start.
func (h *host) amend(ctx context.Context, edit func(next *generation) error) error {
	return h.Reloads.InTurn(ctx, func() error { return h.amendNow(ctx, edit) })
}

// amendNow is amend for the start itself, during which no reload runs.
func (h *host) amendNow(ctx context.Context, edit func(next *generation) error) error {
	old := h.current.Load()
	next := *old
	if err := edit(&next); err != nil {
		return err
	}
	unfinished, err := h.parts.Amend(ctx, old, &next, func() { h.current.Store(&next) })
	for _, warning := range unfinished {
		h.Logger.Warn(warning.Error())
	}
	return err
}
