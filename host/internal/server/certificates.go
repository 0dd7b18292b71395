package server

import (
	"context"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

func certificates(h *host) component {
	serve := func(next *generation) change {
		next.tls = next.settings.TLS.Restrict(next.keys.TLSConfig())
		return change{Finish: func(context.Context) error { return h.ClientFiles.Use(next.keys) }}
	}
	return component{
		Check: func(_, next *generation) error { return pki.Check(pki.OptionsOf(next.settings, h.Logger)) },
		Start: func(_ context.Context, first *generation) error {
			h.ClientFiles = &pki.ClientFiles{DataDir: first.settings.DataDir, Address: h.Port.Address}
			h.Certificates = func() *pki.Material { return h.current.Load().keys }
			h.ServiceIPs = h.names.serviceIPs
			// Timers stand still while a machine sleeps, so the wall clock is asked often.
			refresh := func(ctx context.Context) error {
				h.names.learn(ctx, h)
				return h.ClientFiles.Refresh(ctx)
			}
			loop := tasks.Loop{Name: "serving-certificate", Interval: time.Second, Run: refresh}
			return h.Tasks.Set("tls", tasks.Set{Loops: []tasks.Loop{loop}})
		},
		Prepare: func(_ context.Context, old, next *generation) (_ change, err error) {
			options := pki.OptionsOf(next.settings, h.Logger)
			options.Addresses, options.Marks = h.names.all, h.Revocations.Marks
			if options.Authority, err = h.authority(next); err != nil {
				return change{}, err
			}
			if old == nil {
				next.keys, err = pki.Load(options)
			} else {
				next.keys, err = old.keys.Successor(options)
			}
			if err != nil {
				return change{}, err
			}
			return serve(next), nil
		},
		Amend: func(_ context.Context, _, next *generation) (change, error) {
			authority, err := h.authority(next)
			if err == nil {
				next.keys, err = next.keys.WithAuthority(authority)
			}
			if err != nil {
				return change{}, err
			}
			return serve(next), nil
		},
	}
}
