package server

import (
	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/accounts"
	"github.com/bulkhead-project/bulkhead/host/internal/access/pki"
	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

// checkAccess reads the user's policy and key files, and writes nothing.
func checkAccess(settings *config.Settings) error {
	if _, err := auth.Read(settings.Authentication, settings.Authorization); err != nil {
		return err
	}
	if _, err := audit.ReadPolicy(settings.Audit.PolicyFile); err != nil {
		return err
	}
	if err := audit.Check(settings.Audit.Path); err != nil {
		return err
	}
	return accounts.Check(settings.Authentication.ServiceAccounts)
}

func (h *host) prepareChecks(settings *config.Settings, keys *pki.Material) (*auth.Checks, error) {
	access, err := auth.Read(settings.Authentication, settings.Authorization)
	if err != nil {
		return nil, err
	}
	issuer, err := accounts.Load(settings.Authentication.ServiceAccounts, datadir.PKI(settings.DataDir))
	if err != nil {
		return nil, err
	}
	return h.api.auth.Prepare(access, auth.Keys{ClientCAs: keys.ClientCAs, ProxyCAs: keys.ProxyCAs, Issuer: issuer})
}

func (h *host) prepareAudit(settings config.Audit) (chain.Audit, error) {
	policy, err := audit.ReadPolicy(settings.PolicyFile)
	if policy != nil {
		err = audit.Prepare(settings.Path)
	}
	return chain.Audit{Policy: policy, Sink: h.api.auditLog}, err
}
