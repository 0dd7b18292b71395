package server

import (
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/access/admission"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/access/informers"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

func authenticationAndAuthorization(h *host) component {
	build := func(_ context.Context, _, next *generation) (_ change, err error) {
		keys := auth.Keys{ClientCAs: next.keys.ClientCAs, ProxyCAs: next.keys.ProxyCAs, Issuer: next.issuer}
		next.checks, err = h.Auth.Prepare(next.access, keys)
		return change{Commit: func() { h.Auth.Use(next.checks) }}, err
	}
	return component{
		Check: func(_, next *generation) (err error) {
			next.access, err = auth.Read(next.settings.Authentication, next.settings.Authorization)
			return err
		},
		Start: func(_ context.Context, first *generation) error {
			h.Auth = auth.New(auth.Options{
				Config:    first.access,
				Client:    h.loopback.Client.CoreV1(),
				Informers: h.loopback.Factory,
				Informing: h.loopback.Informing,
				Revoked:   h.refuseRevoked,
				Logger:    h.Logger,
			})
			return nil
		},
		Prepare: func(ctx context.Context, old, next *generation) (_ change, err error) {
			settings, dir := next.settings.Authentication.ServiceAccounts, datadir.PKI(next.settings.DataDir)
			if next.issuer, err = accounts.Load(settings, dir, signers(next.ring)); err != nil {
				return change{}, err
			}
			return build(ctx, old, next)
		},
		Amend: build,
		Stop:  func() { h.Auth.Close() },
	}
}

func admissionChain(h *host) component {
	return component{
		Check: func(old, next *generation) (err error) {
			next.admission, err = admission.Load(next.settings.Admission)
			// The plugins can't be built again: they never take their handlers off the informers that they share.
			if err == nil && old != nil && !next.admission.Equal(old.admission) {
				file := next.settings.Admission.ConfigFile
				return fmt.Errorf("admission.configFile %s, or a file that it names, %w", file, config.ErrNeedsRestart)
			}
			return err
		},
		Start: func(_ context.Context, first *generation) error {
			h.Admission = admission.New(admission.Options{
				Config:     first.admission,
				Client:     h.loopback.Client,
				Dynamic:    h.loopback.Dynamic,
				Informers:  h.loopback.Factory,
				Authorizer: h.Auth.Authorizer,
				ServerID:   h.id,
			})
			return nil
		},
	}
}

func loopbackClient(h *host) component {
	return component{
		Start: func(context.Context, *generation) (err error) {
			h.loopback, err = informers.New(h.Plugins.APISocket(), h.tokens.Issue(identity.Host()))
			return err
		},
		Stop: func() { h.loopback.Close() },
	}
}

// informerCaches outlive the start of the stop, since requests that finish during it still read them.
func informerCaches(h *host) component {
	return component{
		Start: func(ctx context.Context, _ *generation) error {
			informing, stopInforming := h.loopback.Informing, h.loopback.StopInforming
			defer context.AfterFunc(ctx, stopInforming)()
			go h.LogSlowStart(informing)
			go h.Custom.Run(informing)
			err := h.Admission.Start(informing)
			if err == nil {
				err = h.Custom.WaitSynced(informing)
			}
			if err != nil {
				stopInforming()
			}
			return err
		},
		Stop: func() { h.loopback.StopInforming() },
	}
}
