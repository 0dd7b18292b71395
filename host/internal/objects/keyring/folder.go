package keyring

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/sdk/atomicfile"
)

const (
	keyFileName = "cluster.key"
	copyName    = "keyring"
	// pending ends the name of a cluster key that a store may or may not have taken, and of a copy that
	// the other files may not show yet.
	pending = ".new"
)

// KeyFile is the path of the cluster key in the data directory at path.
func KeyFile(dataDir string) string { return filepath.Join(datadir.PKI(dataDir), keyFileName) }

// folder is a data directory's pki folder.
type folder struct {
	dir    string
	logger hclog.Logger
}

func (f folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return err == nil
}

func (f folder) hasCopy() bool { return f.has(copyName) || f.has(copyName+pending) }

func (f folder) write(name string, content []byte, mode fs.FileMode) error {
	err := atomicfile.MkdirAll(f.dir, 0o700)
	if err == nil {
		err = atomicfile.Write(f.path(name), content, mode)
	}
	if err != nil {
		return fmt.Errorf("writing %s: %w", f.path(name), err)
	}
	return nil
}

// confirm takes pending off a file's name.
func (f folder) confirm(name string) error {
	if err := os.Rename(f.path(name+pending), f.path(name)); err != nil {
		return err
	}
	return atomicfile.SyncDir(f.dir)
}

// setAside keeps a file that is in the way, since it may hold the only copy of a key.
func (f folder) setAside(name string) error {
	aside := f.path(name + ".replaced-" + strings.ToLower(rand.Text()[:8]))
	err := os.Rename(f.path(name), aside)
	if err == nil {
		f.logger.Warn("set aside a file that does not hold the cluster's keys", "file", aside)
	}
	return unlessAbsent(err)
}

func unlessAbsent(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// clusterKeys returns none if the file is missing.
func (f folder) clusterKeys(name string) ([]Key, error) {
	keys, err := ReadKeyFile(f.path(name))
	if errors.Is(err, errDamagedFile) {
		return nil, fmt.Errorf("%w: %w", ErrWrongKey, err)
	}
	return keys, unlessAbsent(err)
}

// keyFor finds the key of a record. Invitations count only where no cluster key has ever been, so that one
// which is lost or mistaken does not go unnoticed.
func (f folder) keyFor(record *Record, signingKeyFile string) (Key, error) {
	filed, err := f.clusterKeys(keyFileName)
	if err != nil {
		return Key{}, err
	}
	offered, _ := f.clusterKeys(keyFileName + pending) // It is written whole, or not at all.
	key, found := record.KeyAmong(slices.Concat(filed, offered))
	if !found && len(filed) == 0 && !f.hasCopy() {
		key, found = record.keyByInvitation(f.invitations(signingKeyFile))
	}
	if !found {
		return Key{}, record.Lacking(f.path(keyFileName), filed)
	}
	return key, nil
}

// invitations passes over what can't be read: it is only one more key that does not fit.
func (f folder) invitations(signingKeyFile string) []Key {
	var keys []Key
	for _, path := range append(f.accountFiles(), f.path(authorityKeyName), signingKeyFile) {
		if key, err := readPrivateKey(invitation, path); err == nil {
			keys = append(keys, invitationOf(key))
		}
	}
	return keys
}

// readRecord returns nil for a file that is missing or damaged. The store has the keyring too.
func (f folder) readRecord(name string) (*Record, error) {
	content, err := os.ReadFile(f.path(name))
	if err != nil {
		return nil, unlessAbsent(err)
	}
	record, err := ParseRecord(content)
	if errors.Is(err, errNewer) {
		return nil, fmt.Errorf("%s: %w", f.path(name), err)
	}
	return record, nil
}

// readCopy returns nil if there is no copy that filed opens. settled says that the other files have shown it.
func (f folder) readCopy(filed []Key) (keys *Keys, settled bool, _ error) {
	name := copyName + pending
	if settled = !f.has(name); settled {
		name = copyName
	}
	record, err := f.readRecord(name)
	if record == nil {
		return nil, false, err
	}
	if len(filed) == 0 {
		return nil, false, record.Lacking(f.path(keyFileName), nil)
	}
	if key, found := record.KeyAmong(filed); found {
		keys, _ = record.Open(key) // A damaged copy is as good as none.
	}
	return keys, settled && keys != nil, nil
}

// keepClusterKeys adds to the key file, and never takes a key out: an old backup may need it.
func (f folder) keepClusterKeys(keys []Key) error {
	keys = slices.DeleteFunc(slices.Clone(keys), stagedCluster)
	filed, err := f.clusterKeys(keyFileName)
	if errors.Is(err, errDamagedFile) {
		err = f.setAside(keyFileName)
	}
	if err != nil {
		return err
	}
	if slices.ContainsFunc(keys, func(key Key) bool { return !holds(filed, key.ID) }) {
		offered, _ := f.clusterKeys(keyFileName + pending) // If it can't be read, the file is written anew.
		if len(filed) == 0 && len(keys) == 1 && holds(offered, keys[0].ID) {
			return f.confirm(keyFileName)
		}
		newestFirst := slices.SortedFunc(slices.Values(keys), func(a, b Key) int { return -compareVersions(a, b) })
		if err := f.write(keyFileName, EncodeKeyFile(slices.Concat(newestFirst, filed)), 0o600); err != nil {
			return err
		}
	}
	return unlessAbsent(os.Remove(f.path(keyFileName + pending)))
}

// save makes the folder hold next. shown is what its files were last made to show, or nil.
//
// The copy is pending while the files change, so that a crash in between is not taken for the operator's edits.
func (f folder) save(shown, next *Keys) error {
	if err := f.keepClusterKeys(next.Of(Cluster)); err != nil {
		return err
	}
	if err := f.write(copyName+pending, next.seal(), 0o600); err != nil {
		return err
	}
	if err := f.show(shown, next); err != nil {
		return err
	}
	return f.confirm(copyName)
}

// setAsideOther keeps the copy of any keyring but the one given, which may be nil.
func (f folder) setAsideOther(keys *Keys) error {
	filed, _ := f.clusterKeys(keyFileName) // Without them the copy is another's, as far as anyone knows.
	if copied, _, _ := f.readCopy(filed); copied != nil && copied.SameRing(keys) {
		return nil
	}
	return errors.Join(f.setAside(copyName), f.setAside(copyName+pending))
}
