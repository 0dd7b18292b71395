package server

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/access/revocation"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const expelInterval = 500 * time.Millisecond

// revocationList starts from the host's own copy, which is all that there is until the store answers.
func revocationList(h *host) component {
	return component{
		Check: func(old, next *generation) error {
			if old != nil {
				return nil
			}
			return revocation.Check(datadir.PKI(next.settings.DataDir))
		},
		Start: func(_ context.Context, first *generation) (err error) {
			h.Revocations, err = revocation.Open(revocation.Options{
				Dir: datadir.PKI(first.settings.DataDir), Store: h.Keyspace.Store, Prefix: h.Keyspace.Prefix,
				Shared: func() bool {
					// Without the own CA no command can revoke, and an outage is met as kube-apiserver meets it.
					reached := h.Plugins.Store()
					return h.settings().Authentication.OwnCA && !reached.Exclusive && !reached.Backend.Volatile()
				},
			})
			return err
		},
	}
}

// certificateStanding has the certificates follow the store, and closes the connections of those that lose it.
func certificateStanding(h *host) component {
	// settled lags behind the current generation until a reload has ended, so that its answer is not cut off.
	var settled atomic.Pointer[pki.Material]
	settle := func(_ context.Context, _, next *generation) (change, error) {
		return change{Finish: func(context.Context) error {
			settled.Store(next.keys)
			return nil
		}}, nil
	}
	expelling, stopExpelling := context.WithCancel(context.Background())
	return component{
		Start: func(ctx context.Context, _ *generation) error {
			follow := func(ctx context.Context) error {
				return errors.Join(h.Revocations.Sync(ctx), h.ClientFiles.Renew())
			}
			// The first client must find every address served, and an admin.kubeconfig that is not revoked.
			h.names.learn(ctx, h)
			_ = follow(ctx) // The loop reports what lasts, and certificates are not accepted meanwhile.
			settled.Store(h.current.Load().keys)
			go func() {
				for retry.Sleep(expelling, expelInterval) {
					h.expel(settled.Load())
				}
			}()
			loop := tasks.Loop{Name: "revocations", Interval: revocation.Interval, Run: follow}
			return h.Tasks.Set("revocations", tasks.Set{Loops: []tasks.Loop{loop}})
		},
		Prepare: settle,
		Amend:   settle,
		Stop:    stopExpelling,
	}
}

func (h *host) expel(settled *pki.Material) {
	standing := auth.Standing{Revoked: h.Revocations.Check}
	if settled == h.current.Load().keys {
		standing.CAs = &auth.Keys{ClientCAs: settled.ClientCAs, ProxyCAs: settled.ProxyCAs}
	}
	h.outside.Expel(standing)
}

// refuseRevoked holds a request back while this host can't know of the latest revocations. What it
// does know is enough for the paths by which an operator finds out why, and repairs it.
func (h *host) refuseRevoked(r *http.Request, cert *x509.Certificate) error {
	path := r.URL.Path
	diagnoses := r.Method == http.MethodGet && !strings.HasPrefix(path, "/api") || path == routes.ReloadPath
	if !diagnoses && h.Revocations.Check(cert) == nil {
		if err := h.Revocations.AwaitCurrent(r.Context()); err != nil {
			return fmt.Errorf("%w: %w", identity.ErrRevocationsUnknown, err)
		}
	}
	return h.Revocations.Check(cert)
}
