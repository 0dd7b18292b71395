package sealing

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// recordFormat rises whenever an older Bulkhead would misread a record.
const recordFormat = 1

// record saves a start from reading every value, and says how far the sealing of Secrets has come. It
// holds no secret, and all of it can be found out again.
type record struct {
	Format int `json:"format"`
	// Every value of this copy of the cluster was read at revision Scanned, under providers of this Strictness.
	Cluster    datadir.Cluster `json:"cluster"`
	Scanned    int64           `json:"scanned"`
	Strictness string          `json:"strictness,omitempty"`
	// Witnesses has each use that the scan found, or that a host has begun since.
	Witnesses []witness `json:"witnesses,omitempty"`

	// Secrets is the label of the keyring's key that has sealed them all, if one has.
	Secrets string `json:"secrets,omitempty"`
	// Exposed says that the store's history and files may hold Secrets in the clear.
	Exposed bool `json:"exposed,omitempty"`
}

// use is one key's part in one resource.
type use struct {
	// Resource is the prefix of its storage keys.
	Resource string `json:"resource"`
	Label    string `json:"key"`
	// KeyID tells apart the keys of one KMS provider.
	KeyID string `json:"keyID,omitempty"`
}

// witness is where a value of a use was last seen.
type witness struct {
	use
	At string `json:"at"`
}

func (s *Sealer) useOf(key string, value []byte) use {
	return use{Resource: s.Layout.PrefixOf(key), Label: labelOf(value), KeyID: envelopeOf(value).GetKeyID()}
}

func (r *record) has(wanted use) bool {
	return slices.ContainsFunc(r.Witnesses, func(w witness) bool { return w.use == wanted })
}

func (s *Sealer) recordKey() string { return s.Keys.Prefix + "/bulkhead/seals" }

func (s *Sealer) readRecord(ctx context.Context) (record, storage.Item, error) {
	item, _, err := s.Keys.Store.Get(ctx, s.recordKey())
	if err != nil {
		return record{}, item, err
	}
	var found record
	err = json.Unmarshal(item.Value, &found)
	switch {
	case found.Format > recordFormat:
		return record{}, item, fmt.Errorf("%s has format %d, and this bulkhead reads only up to %d; "+
			"run a newer bulkhead", s.recordKey(), found.Format, recordFormat)
	case err != nil && item.Revision != 0:
		return record{Exposed: true}, item, nil // It is damaged, so the worst is assumed.
	}
	return found, item, nil
}

// amend writes only if change does change the record.
func (s *Sealer) amend(ctx context.Context, change func(*record)) error {
	for {
		next, item, err := s.readRecord(ctx)
		if err != nil {
			return err
		}
		next.Format = recordFormat
		change(&next)
		slices.SortFunc(next.Witnesses, func(a, b witness) int {
			return strings.Compare(a.Resource+a.Label+a.KeyID, b.Resource+b.Label+b.KeyID)
		})
		value, err := json.Marshal(next)
		if err != nil || bytes.Equal(value, item.Value) {
			return err
		}
		outcome, err := s.Keys.Store.Commit(ctx, storage.Write{
			Key: s.recordKey(), IfRevision: item.Revision, Value: value, UseReserve: true,
		})
		// The next reading settles an unknown outcome, which a caller must not take for that of its own write.
		if outcome.Committed || err != nil && !errors.Is(err, storage.ErrOutcomeUnknown) {
			return err
		}
	}
}

// note records a use before its first value is stored.
func (s *Sealer) note(ctx context.Context, key string, sealed []byte) error {
	begun := s.useOf(key, sealed)
	if _, known := s.noted.Load(begun); known {
		return nil
	}
	err := s.amend(ctx, func(r *record) {
		if !r.has(begun) {
			r.Witnesses = append(r.Witnesses, witness{begun, key})
		}
	})
	if err == nil {
		s.noted.Store(begun, true)
	}
	return err
}
