package storecopy

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/continuity"
)

const (
	// identityFormat rises whenever an older Bulkhead would misread an Identity.
	identityFormat = 1
	// SystemNamespace is the key, after the prefix, of a namespace that is made once and can't be deleted.
	SystemNamespace = "/namespaces/kube-system"
)

// The store has answered, but with an identity that this program can't read.
var (
	ErrDamagedIdentity = errors.New("the cluster's identity is damaged")
	ErrNewerIdentity   = errors.New("the cluster's identity has a newer format")
)

// Identity says which cluster a store holds. Readers pass over fields that they don't know.
//
// Data from before there were identities, or of kube-apiserver's, implies one, which has Revision 0.
// An empty store has the zero Identity.
type Identity struct {
	Format int `json:"format"`
	datadir.Cluster
	// From is the StoreID of the cluster's first copy, by which a data directory that records no
	// cluster yet knows a later one.
	From  string `json:"from,omitempty"`
	Fence Fence  `json:"fence,omitzero"`
	// Revision is that of the key.
	Revision int64 `json:"-"`
}

// IdentityKey holds the Identity. Storage plugins read its ID, to tell a rewind from another store.
func (k Keyspace) IdentityKey() string { return continuity.ClusterKey(k.Prefix) }

// Unchanged holds for as long as the store has that very identity.
func (k Keyspace) Unchanged(identity Identity) storage.Guard {
	return storage.Guard{Key: k.IdentityKey(), Revision: identity.Revision}
}

// Identity reads the store's. With ErrDamagedIdentity it returns the key's revision alone.
func (k Keyspace) Identity(ctx context.Context) (Identity, error) {
	item, err := k.read(ctx, k.IdentityKey())
	var implied string
	if err == nil && item.Revision == 0 {
		// A host that founds a cluster makes the namespace next, so only the second reading tells.
		if implied, err = k.ImpliedID(ctx); err == nil {
			item, err = k.read(ctx, k.IdentityKey())
		}
	}
	if err != nil || item.Revision == 0 {
		return Identity{Cluster: datadir.Cluster{ID: implied}}, err
	}
	found, err := ParseIdentity(item.Value)
	found.Revision = item.Revision
	return found, err
}

// ParseIdentity reads the value of an IdentityKey.
func ParseIdentity(value []byte) (Identity, error) {
	var found Identity
	// A newer format may give the other fields other types, so its number is judged first.
	err := json.Unmarshal(value, &found)
	switch {
	case found.Format > identityFormat:
		return Identity{}, fmt.Errorf("%w, %d, and this bulkhead reads only up to %d; run a newer bulkhead",
			ErrNewerIdentity, found.Format, identityFormat)
	case err != nil || found.Format < 1 || !found.Valid():
		return Identity{}, fmt.Errorf("%w; if this is the store that you mean, run 'bulkhead storage adopt'",
			ErrDamagedIdentity)
	}
	return found, nil
}

// SetIdentity replaces the identity at next.Revision, and returns next with its new revision. It
// draws on a full store's reserve, since such a store must still be served and migrated.
func (k Keyspace) SetIdentity(ctx context.Context, next Identity, guard storage.Guard) (Identity, error) {
	next.Format = identityFormat
	value, err := json.Marshal(next)
	if err != nil {
		return Identity{}, err
	}
	next.Revision, err = k.commit(ctx, storage.Write{
		Key: k.IdentityKey(), IfRevision: next.Revision, Value: value, Guard: guard, UseReserve: true,
	})
	return next, err
}

// Found stores an identity that was only implied when it was read, or a new one for the zero Identity,
// and returns what the store has then. Callers that race get the same.
func (k Keyspace) Found(ctx context.Context, read Identity) (Identity, error) {
	if read.Revision != 0 {
		return read, nil
	}
	first := Identity{Cluster: datadir.Cluster{ID: cmp.Or(read.ID, string(uuid.NewUUID()))}}
	founded, err := k.SetIdentity(ctx, first, storage.Guard{Key: k.markKey()})
	if err == nil {
		return founded, nil
	}
	// Another host came first, or the write's answer was lost.
	if found, unread := k.Identity(ctx); unread == nil && found.Revision != 0 {
		return found, nil
	}
	return read, fmt.Errorf("giving the cluster its identity: %w", err)
}

// NextCopy names a copy of a cluster that is newer than those given. An empty id begins a new cluster.
func NextCopy(id string, earlier ...datadir.Cluster) datadir.Cluster {
	next := datadir.Cluster{ID: cmp.Or(id, string(uuid.NewUUID())), Since: time.Now().UnixMicro()}
	for _, other := range earlier {
		next.Since = max(next.Since, other.Since+1)
	}
	return next
}

// ImpliedID is the ID of data that has no identity, or "" if it has no SystemNamespace either.
func (k Keyspace) ImpliedID(ctx context.Context) (string, error) {
	item, err := k.read(ctx, k.Prefix+SystemNamespace)
	return IDImpliedBy(item.Value), err
}

// IDImpliedBy returns the UID of a stored SystemNamespace. Data from before identities takes that as
// its ID, so that a store and the backups made of it earlier agree on their cluster.
func IDImpliedBy(namespace []byte) string {
	var object metav1.PartialObjectMetadata
	var envelope runtime.Unknown
	// What can't be decoded implies nothing.
	if wrapped, isProtobuf := bytes.CutPrefix(namespace, []byte("k8s\x00")); isProtobuf {
		_ = envelope.Unmarshal(wrapped)
		_ = object.Unmarshal(envelope.Raw)
	} else {
		_ = json.Unmarshal(namespace, &object)
	}
	if implied := (datadir.Cluster{ID: string(object.UID)}); implied.Valid() {
		return implied.ID
	}
	return ""
}

func (k Keyspace) read(ctx context.Context, key string) (storage.Item, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	item, _, err := k.Store.Get(ctx, key)
	if err != nil {
		return storage.Item{}, fmt.Errorf("reading the store: %w", err)
	}
	return item, nil
}
