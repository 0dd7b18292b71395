package keyring

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
)

// format rises whenever an older Bulkhead would misread a record, or lose a part of it by writing it back.
const format = 1

var (
	// ErrWrongKey means that the cluster key is missing, or is not the one that is needed.
	ErrWrongKey = errors.New("wrong or missing cluster key")

	errDamagedRecord = errors.New("the keyring is damaged")
	errDamagedFile   = errors.New("damaged")
	errNewer         = errors.New("run a newer bulkhead")
)

// IsLocked reports whether err says that a keyring can't be opened, rather than that it could not be read.
func IsLocked(err error) bool { return errors.Is(err, ErrWrongKey) || errors.Is(err, errDamagedRecord) }

// NeedsNewerBuild reports whether err is about a format that this program does not know.
func NeedsNewerBuild(err error) bool { return errors.Is(err, errNewer) }

// withAdvice is for a host, or a command on its own store.
func withAdvice(err error) error {
	switch {
	case errors.Is(err, ErrWrongKey):
		return fmt.Errorf("%w; put there the pki/cluster.key of a host of the cluster, or a recent backup's "+
			"FILE.key. If there is none, run 'bulkhead storage adopt'", err)
	case errors.Is(err, errDamagedRecord):
		return fmt.Errorf("%w; start a host that has served this store, which repairs it", err)
	}
	return err
}

var validID = regexp.MustCompile(`^[0-9a-f]{16}$`)

// RecordKey is where a store holds its keyring. It is data, so backups and migrations carry it.
func RecordKey(storagePrefix string) string { return storagePrefix + "/bulkhead/keys" }

// Record is a sealed keyring. It reveals nothing but the IDs of the keys that open it.
type Record struct {
	Format int `json:"format"`
	// ClusterKey is the ID of the key that has sealed it.
	ClusterKey string `json:"clusterKey"`
	Sealed     []byte `json:"sealed"`
	// Invitations hold that key, each sealed by one that hosts shared before there was a cluster key.
	Invitations map[string][]byte `json:"invitations,omitempty"`
}

// ParseRecord reads the value of a RecordKey.
func ParseRecord(value []byte) (*Record, error) {
	record := &Record{}
	// A newer format may give the other fields other types, so its number is judged first.
	err := json.Unmarshal(value, record)
	switch {
	case record.Format > format:
		return nil, fmt.Errorf("the keyring has format %d, and this bulkhead reads only up to %d; %w",
			record.Format, format, errNewer)
	case err != nil || record.Format < 1 || !validID.MatchString(record.ClusterKey):
		return nil, errDamagedRecord
	}
	return record, nil
}

func cipherOf(key Key) cipher.AEAD {
	// Neither refuses a key of this length.
	block, _ := aes.NewCipher(derive(key.Secret, "sealing by "+string(key.Kind)))
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return aead
}

// seal returns the value of a RecordKey.
func (k *Keys) seal() []byte {
	cluster, _ := k.Current(Cluster)
	plain, _ := json.Marshal(k.contents) // Nothing in it can be refused.
	record := Record{
		Format: format, ClusterKey: cluster.ID, Sealed: cipherOf(cluster).Seal(nil, nil, plain, nil),
		Invitations: map[string][]byte{},
	}
	for _, key := range k.invitations() {
		record.Invitations[key.ID] = cipherOf(key).Seal(nil, nil, cluster.Secret, nil)
	}
	value, _ := json.Marshal(record)
	return value
}

// invitations let in a host that has the CA's key or the key that signs tokens, either of which makes it an
// administrator anyway. They end with the first rotation of the cluster key, which must shut out whoever has
// read the keyring.
func (k *Keys) invitations() []Key {
	if len(k.Of(Cluster)) > 1 {
		return nil
	}
	var keys []Key
	for _, kind := range []Kind{Authority, Account} {
		if key, found := k.Current(kind); found {
			keys = append(keys, invitationOf(key))
		}
	}
	if key, found := k.Current(invitation); found {
		keys = append(keys, key)
	}
	return keys
}

// KeyAmong returns the one of keys that has sealed the record.
func (r *Record) KeyAmong(keys []Key) (Key, bool) {
	i := slices.IndexFunc(keys, func(key Key) bool { return key.ID == r.ClusterKey && key.Secret != nil })
	if i < 0 {
		return Key{}, false
	}
	return keys[i], true
}

// keyByInvitation returns the key that has sealed the record, if any of invitations leads to it.
func (r *Record) keyByInvitation(invitations []Key) (Key, bool) {
	var revealed []Key
	for _, key := range invitations {
		if secret, err := cipherOf(key).Open(nil, nil, r.Invitations[key.ID], nil); err == nil {
			revealed = append(revealed, secretKey(Cluster, secret))
		}
	}
	return r.KeyAmong(revealed)
}

// Open needs the key that has sealed the record.
func (r *Record) Open(cluster Key) (*Keys, error) {
	var opened contents
	plain, err := cipherOf(cluster).Open(nil, nil, r.Sealed, nil)
	if err == nil {
		err = json.Unmarshal(plain, &opened)
	}
	for i := 0; err == nil && i < len(opened.Keys); i++ {
		err = opened.Keys[i].parse()
	}
	if err != nil {
		return nil, errDamagedRecord
	}
	return freeze(opened), nil
}
