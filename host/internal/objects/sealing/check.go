package sealing

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// kubeLeases begins, after the storage prefix, the key of the Lease that each kube-apiserver keeps renewing.
// The last one's stays.
const kubeLeases = "/leases/kube-system/apiserver-"

// Checked is what Check has found out, for Save.
type Checked struct {
	survey *survey
	// before is the record as it was read.
	before record
	// scanned is the revision at which every value was read. If it is 0, only those of rescanned were.
	scanned   int64
	rescanned []string
}

// Check refuses started providers that lack a key of the store, or have a wrong one. It writes nothing.
// private says that only Bulkhead can have written the store.
//
// Hosts record each use of a key before they begin it, so one value of each is enough to read. All are
// read if the record is not about this copy of the cluster, or if a kube-apiserver has run since.
func (s *Sealer) Check(ctx context.Context, p *Providers, private bool) (*Checked, error) {
	c := &Checked{survey: s.newSurvey(p)}
	var err error
	if c.before, _, err = s.readRecord(ctx); err != nil {
		return nil, err
	}
	switch trusted, err := s.trusts(ctx, c.before, p, private); {
	case err != nil:
		return nil, err
	case trusted:
		if err := c.hearWitnesses(ctx); err != nil {
			return nil, err
		}
	default:
		if c.scanned, err = c.scan(ctx, s.Keys.Prefix+"/"); err != nil {
			return nil, err
		}
	}
	return c, c.survey.verdict()
}

// Unanswered is why a KMS provider's keys could not be checked, or nil.
func (c *Checked) Unanswered() error { return c.survey.unanswered }

func (s *Sealer) trusts(ctx context.Context, r record, p *Providers, private bool) (bool, error) {
	identity, err := s.Keys.Identity(ctx)
	if err != nil || r.Scanned == 0 || r.Cluster != identity.Cluster || r.Strictness != p.strictness() {
		return false, err
	}
	if private {
		return true, nil
	}
	renewed, err := s.lastRunOfKubeAPIServer(ctx)
	return renewed <= r.Scanned, err
}

// lastRunOfKubeAPIServer returns a revision, which is 0 if none has run on the store.
func (s *Sealer) lastRunOfKubeAPIServer(ctx context.Context) (renewed int64, err error) {
	leases := storage.RangeRequest{Span: storage.Prefix(s.Keys.Prefix + kubeLeases)}
	err = s.Keys.Store.Range(ctx, leases, func(page storage.Page) error {
		for _, item := range page.Items {
			renewed = max(renewed, item.Revision)
		}
		return nil
	})
	return renewed, err
}

// hearWitnesses reads a whole resource only if one of its witnesses has gone, changed keys or failed to open.
func (c *Checked) hearWitnesses(ctx context.Context) error {
	v := c.survey
	for _, w := range c.before.Witnesses {
		if slices.Contains(c.rescanned, w.Resource) {
			continue
		}
		item, _, err := v.Keys.Store.Get(ctx, w.At)
		if err != nil {
			return err
		}
		if item.Key = w.At; item.Revision != 0 && v.useOf(w.At, item.Value) == w.use {
			if err := v.try(ctx, item); err == nil || errors.Is(err, errUnsure) {
				continue
			}
		}
		c.rescanned = append(c.rescanned, w.Resource)
		if _, err := c.scan(ctx, w.Resource); err != nil {
			return err
		}
	}
	return nil
}

func (c *Checked) scan(ctx context.Context, prefix string) (revision int64, err error) {
	all := storage.RangeRequest{Span: storage.Prefix(prefix)}
	err = c.survey.Keys.Store.Range(ctx, all, func(page storage.Page) error {
		revision = page.Revision
		for _, item := range page.Items {
			c.survey.visit(ctx, item)
		}
		return nil
	})
	return revision, err
}

// Save records what was found, for the next start. The store must have its identity. Until a Check
// has had an answer from every KMS provider, none of them seals.
func (c *Checked) Save(ctx context.Context) error {
	v := c.survey
	v.unsure.Store(v.unanswered != nil)
	if c.before.Secrets == inTheClear && v.SealSecrets != config.SealNever {
		v.paused.Store(true)
	}
	identity, err := v.Keys.Identity(ctx)
	if err != nil {
		return err
	}
	defer v.noted.Clear()
	err = v.amend(ctx, func(r *record) {
		if c.scanned != 0 {
			r.Cluster, r.Scanned, r.Strictness = identity.Cluster, c.scanned, v.providers.strictness()
			c.markSecrets(r)
		}
		r.Witnesses = slices.DeleteFunc(r.Witnesses, c.supersedes)
		for found, f := range v.findings {
			if found.Label != inTheClear && !r.has(found) {
				r.Witnesses = append(r.Witnesses, witness{found, f.oldest.Key})
			}
		}
	})
	if errors.Is(err, storage.ErrFull) {
		return nil // The next start reads more, and that is all.
	}
	return err
}

// supersedes keeps a use that has no value if a running host may go on with it, without recording it again.
func (c *Checked) supersedes(w witness) bool {
	v := c.survey
	if !c.before.has(w.use) || c.scanned == 0 && !slices.Contains(c.rescanned, w.Resource) {
		return false
	}
	for found := range v.findings {
		if found.Resource == w.Resource && found.Label == w.Label {
			return true
		}
	}
	return v.writesWith(v.providers, w.Resource) != w.Label
}

// markSecrets spares a new cluster the pass that would find nothing to reseal.
func (c *Checked) markSecrets(r *record) {
	v := c.survey
	label := v.writesWith(v.providers, v.secrets)
	for found := range v.findings {
		if strings.HasPrefix(found.Resource, v.secrets) && found.Label != label {
			r.Secrets = ""
			return
		}
	}
	if _, ours := ringName(label); ours {
		r.Secrets = label
	}
}
