package server

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

func certificates(h *host) component {
	var files *pki.ClientFiles
	return component{
		Check: func(_, next *generation) error { return pki.Check(pki.OptionsOf(next.settings, h.Logger)) },
		Start: func(_ context.Context, first *generation) (err error) {
			files = &pki.ClientFiles{DataDir: first.settings.DataDir, Address: h.Port.Address}
			first.keys, err = pki.Load(pki.OptionsOf(first.settings, h.Logger))
			return err
		},
		Prepare: func(_ context.Context, old, next *generation) (_ change, err error) {
			if old != nil {
				if next.keys, err = old.keys.Successor(pki.OptionsOf(next.settings, h.Logger)); err != nil {
					return change{}, err
				}
			}
			next.tls = next.settings.TLS.Restrict(next.keys.TLSConfig())
			return change{Finish: func(context.Context) error {
				var set tasks.Set
				if next.settings.TLS.CertFile != "" {
					set.Loops = []tasks.Loop{{Name: "serving-certificate", Interval: time.Second, Run: files.Refresh}}
				}
				return errors.Join(files.Use(next.keys), h.Tasks.Set("tls", set))
			}}, nil
		},
	}
}

// authority returns the cluster's CA as it is now.
func (h *host) authority(next *generation) (*pki.Authority, error) {
	return pki.LoadAuthority(datadir.PKI(next.settings.DataDir), time.Now())
}
