package keyring

import (
	"context"
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

// Directory is a data directory's keys, for the storage commands. Only Keep and Install write.
type Directory struct {
	folder         folder
	signingKeyFile string
}

// InDirectory reads nothing yet.
func InDirectory(options Options) Directory {
	return Directory{folder{datadir.PKI(options.DataDir), options.Logger}, options.SigningKeyFile}
}

// ReadRecord returns nil if the store has none.
func ReadRecord(ctx context.Context, keyspace storecopy.Keyspace) (*Record, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	item, _, err := keyspace.Store.Get(ctx, RecordKey(keyspace.Prefix))
	if err != nil || item.Revision == 0 {
		return nil, err
	}
	return ParseRecord(item.Value)
}

// Current returns the keys that a start would have: the store's, and those that it has lost in a rewind. They
// are nil if there are none.
func (d Directory) Current(ctx context.Context, keyspace storecopy.Keyspace) (*Keys, error) {
	record, err := ReadRecord(ctx, keyspace)
	if err != nil {
		return nil, withAdvice(err)
	}
	if record == nil {
		if bound, _ := datadir.Read(filepath.Dir(d.folder.dir)); bound.Cluster.ID == "" {
			return nil, nil // A copy can only be of a store in memory.
		}
		return d.Copy(), d.Check()
	}
	key, err := d.KeyFor(record)
	if err != nil {
		return nil, err
	}
	keys, err := record.Open(key)
	if copied := d.Copy(); err == nil && keys.SameRing(copied) {
		keys = keys.join(copied)
	}
	return keys, withAdvice(err)
}

// KeyFor finds a record's key by the rules of a start.
func (d Directory) KeyFor(record *Record) (Key, error) {
	key, err := d.folder.keyFor(record, d.signingKeyFile)
	return key, withAdvice(err)
}

// Recover is KeyFor that tries the invitations too, whatever the directory has held.
func (d Directory) Recover(record *Record) (Key, error) {
	key, err := d.folder.keyFor(record, d.signingKeyFile)
	if invited, found := record.keyByInvitation(d.folder.invitations(d.signingKeyFile)); err != nil && found {
		return invited, nil
	}
	return key, err
}

// Check fails if the directory has a copy of a keyring, and not its key.
func (d Directory) Check() error {
	record, err := d.folder.readRecord(copyName)
	if record != nil {
		_, err = d.KeyFor(record)
	}
	return err
}

// Copy returns the directory's copy of the keyring, or nil if it has none that it can open.
func (d Directory) Copy() *Keys {
	filed, _ := d.folder.clusterKeys(keyFileName) // With no key there is no copy.
	keys, _, _ := d.folder.readCopy(filed)
	return keys
}

// Found returns a new keyring of the keys in the directory's PEM files. It is stored nowhere.
func (d Directory) Found() (*Keys, error) {
	filed, _ := d.folder.clusterKeys(keyFileName) // A new one will do.
	keys := freeze(contents{ID: rand.Text()}).add(append(filed, randomKey(Cluster))[0], Adopted)
	if edited, err := d.folder.edits(&Keys{}, keys, d.signingKeyFile); err == nil {
		return edited, nil
	}
	// Files that would stop a start must not stop a backup.
	return keys.completed(d.signingKeyFile)
}

// Keep makes the cluster key of keys one of the directory's.
func (d Directory) Keep(keys *Keys) error { return d.folder.keepClusterKeys(keys.Of(Cluster)) }

// Install makes keys the directory's, and sets aside any others that are in its way. With nil, the next start
// founds a keyring on the PEM files.
func (d Directory) Install(keys *Keys) error {
	if keys == nil {
		if _, err := d.folder.clusterKeys(keyFileName); errors.Is(err, errDamagedFile) {
			return errors.Join(d.folder.setAside(keyFileName), d.folder.setAsideOther(nil))
		}
		return d.folder.setAsideOther(nil)
	}
	if err := d.Keep(keys); err != nil {
		return err
	}
	if keys.SameRing(d.Copy()) {
		return nil // The next start joins the two, and takes the operator's edits.
	}
	if err := d.folder.setAsideOther(nil); err != nil {
		return err
	}
	return d.folder.save(nil, keys)
}

// SameRing reports whether the two are states of one keyring.
func (k *Keys) SameRing(other *Keys) bool { return other != nil && k.contents.ID == other.contents.ID }

// Including returns k, which is the later of two keyrings of one cluster, accepting also the keys of earlier
// that it has not dropped.
func (k *Keys) Including(earlier *Keys) *Keys {
	if k.SameRing(earlier) {
		return k.join(earlier)
	}
	if len(earlier.Of(Sealing)) > 0 {
		k, _ = k.Sealable()
	}
	return k.trust(slices.Concat(earlier.Of(Authority), earlier.Of(Account), earlier.Of(Sealing))...)
}

// Sealable returns keys that have a sealing key, and that key. It is for a copy, which no host serves yet.
func (k *Keys) Sealable() (*Keys, Key) {
	if _, found := k.Current(Sealing); !found {
		k = k.add(randomKey(Sealing), Adopted)
	}
	key, _ := k.Current(Sealing)
	return k, key
}

// Carry returns entries with k as their keyring. Each reading gives the same bytes.
func (k *Keys) Carry(entries storecopy.Entries, prefix string) storecopy.Entries {
	record := storecopy.Entry{Key: RecordKey(prefix), Value: k.seal()}
	return func(ctx context.Context, visit func(storecopy.Entry) error) error {
		due := true
		err := entries(ctx, func(entry storecopy.Entry) error {
			if due && entry.Key >= record.Key {
				due = false
				if err := visit(record); err != nil || entry.Key == record.Key {
					return err
				}
			}
			return visit(entry)
		})
		if err == nil && due {
			return visit(record)
		}
		return err
	}
}

// Readable returns the entries that need no cluster key.
func Readable(entries storecopy.Entries, prefix string) storecopy.Entries {
	return func(ctx context.Context, visit func(storecopy.Entry) error) error {
		return entries(ctx, func(entry storecopy.Entry) error {
			if entry.Key == RecordKey(prefix) || IsSealed(entry.Value) {
				return nil
			}
			return visit(entry)
		})
	}
}
