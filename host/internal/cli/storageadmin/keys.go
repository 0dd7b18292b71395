package storageadmin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/backup"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/sealing"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/builtin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// KeySource says where a command may find the cluster key of data that is new to the directory.
type KeySource struct {
	// File, if set, is the only place. Beside, if it exists, is tried before the directory.
	File, Beside string
	// GiveUp lets the command go on without the key, and lose all that it has sealed.
	GiveUp bool
}

// Keys are those of the data directory.
func (o Options) Keys() keyring.Directory {
	return keyring.InDirectory(keyring.Options{
		DataDir: o.Settings.DataDir, Logger: o.Logger,
		SigningKeyFile: o.Settings.Authentication.ServiceAccounts.SigningKeyFile,
	})
}

// verify refuses entries that keys, or the settings' providers, can't open.
func (o Options) verify(ctx context.Context, keys *keyring.Keys, entries storecopy.Entries) error {
	layout, err := builtin.Layout(o.Settings.StoragePrefix)
	if err != nil {
		return err
	}
	return sealing.Verify(ctx, o.Settings, layout, sealing.RingOf(keys), entries)
}

// offer is what a KeySource's files hold. They are read before the command gives up root's rights.
type offer struct {
	path      string
	keys      []keyring.Key
	exclusive bool
	// unread is why the file beside a backup is of no use.
	unread error
}

func (s KeySource) read() (offer, error) {
	if s.File != "" {
		keys, err := keyring.ReadKeyFile(s.File)
		if err != nil {
			return offer{}, fmt.Errorf("--key-file: %w", err)
		}
		return offer{path: s.File, keys: keys, exclusive: true}, nil
	}
	o := offer{path: s.Beside}
	if s.Beside != "" {
		if o.keys, o.unread = keyring.ReadKeyFile(s.Beside); errors.Is(o.unread, fs.ErrNotExist) {
			o.unread = nil
		}
	}
	return o, nil
}

// open names every place where the key was not.
func (o offer) open(record *keyring.Record, directory keyring.Directory) (*keyring.Keys, error) {
	if key, found := record.KeyAmong(o.keys); found {
		return record.Open(key)
	}
	if o.exclusive {
		return nil, record.Lacking(o.path, o.keys)
	}
	key, err := directory.Recover(record)
	switch {
	case err == nil:
		return record.Open(key)
	case o.unread != nil:
		return nil, fmt.Errorf("%w; and %w", err, o.unread)
	case o.path != "":
		return nil, fmt.Errorf("%w, and %s", err, keyring.DescribeKeyFile(o.path, o.keys))
	}
	return nil, err
}

// lossOf says what goes with a cluster key.
func lossOf(sealed int64) string {
	return fmt.Sprintf("%d sealed Secrets, and the CA and the ServiceAccount keys, unless the data directory has "+
		"those, so that earlier kubeconfigs and tokens stop working", sealed)
}

// unlockBackup returns the entries to restore, and the keyring that opens them, if there is one.
func unlockBackup(
	from *backup.Backup, offered offer, giveUp bool, directory keyring.Directory,
) (entries storecopy.Entries, keys *keyring.Keys, keyless bool, err error) {
	if err = from.KeyringError; from.Keyring != nil {
		keys, err = offered.open(from.Keyring, directory)
	} else if err == nil && from.Sealed > 0 {
		err = errors.New("the backup holds sealed values, and no keyring")
	}
	switch {
	case err == nil:
		return from.Entries, keys, false, nil
	case keyring.NeedsNewerBuild(err):
		return nil, nil, false, err
	case giveUp:
		return keyring.Readable(from.Entries, from.Prefix), nil, true, nil
	}
	return nil, nil, false, fmt.Errorf("%w. Nothing was written. Name the backup's key, or the pki/cluster.key "+
		"of any of its hosts, with --key-file.\nIf the key is lost for good, --without-key restores all else, "+
		"%d of %d keys, and gives up %s", err, from.Readable, from.Keys, lossOf(from.Sealed))
}

// unlockToAdopt returns the store's keys, or nil if it has none, or has just lost them and all that they sealed.
func (s *store) unlockToAdopt(
	ctx context.Context, offered offer, giveUp bool, directory keyring.Directory,
) (keys *keyring.Keys, keyless bool, err error) {
	record, err := keyring.ReadRecord(ctx, s.Keyspace)
	if record != nil {
		keys, err = offered.open(record, directory)
	}
	if !keyring.IsLocked(err) {
		return keys, false, err
	}
	if giveUp {
		return nil, true, s.checkNoHost(ctx)
	}
	sealed, unread := s.sealedItems(ctx)
	if unread != nil {
		return nil, false, err
	}
	return nil, false, fmt.Errorf("%w. Nothing was written. Name the pki/cluster.key of any of the cluster's hosts, "+
		"or a recent backup's key, with --key-file.\nIf the key is lost for good, --without-key keeps all else, "+
		"and DELETES %s", err, lossOf(int64(len(sealed))))
}

// checkNoHost keeps a key from being given up that a running host still has.
func (s *store) checkNoHost(ctx context.Context) error {
	request := storage.RangeRequest{Span: storage.Prefix(s.HostKey("")), Limit: 1}
	return s.Keyspace.Store.Range(ctx, request, func(page storage.Page) error {
		if len(page.Items) > 0 {
			return errors.New("a host is serving this store, and so has its key; " +
				"copy that host's pki/cluster.key. Nothing was written")
		}
		return nil
	})
}

func (s *store) sealedItems(ctx context.Context) (sealed []storage.Item, _ error) {
	request := storage.RangeRequest{Span: storage.Prefix(s.Prefix + "/")}
	err := s.Keyspace.Store.Range(ctx, request, func(page storage.Page) error {
		for _, item := range page.Items {
			if keyring.IsSealed(item.Value) {
				sealed = append(sealed, storage.Item{Key: item.Key, Revision: item.Revision})
			}
		}
		return nil
	})
	return sealed, err
}

// deleteSealed takes the keyring last, so that a run that is cut off leaves a store that is still refused.
func (s *store) deleteSealed(ctx context.Context) (deleted int64, _ error) {
	sealed, err := s.sealedItems(ctx)
	if err != nil {
		return 0, err
	}
	record, _, err := s.Keyspace.Store.Get(ctx, keyring.RecordKey(s.Prefix))
	if err != nil {
		return 0, err
	}
	record.Key = keyring.RecordKey(s.Prefix)
	for _, item := range append(sealed, record) {
		write := storage.Write{Key: item.Key, IfRevision: item.Revision, Delete: true}
		outcome, err := s.Keyspace.Store.Commit(ctx, write)
		if err == nil && !outcome.Committed {
			err = errors.New("something else has written it; stop every server that uses the store")
		}
		if err != nil {
			return 0, fmt.Errorf("deleting %q: %w", item.Key, err)
		}
	}
	return int64(len(sealed)), nil
}
