// Package storecheck decides whether a store may be served. It only reads.
package storecheck

import (
	"bytes"
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// encryptedMark starts each value that one of kube-apiserver's encryption providers has written.
var encryptedMark = []byte("k8s:enc:")

// Described refuses what Servable would, as far as can be told before the plugin has started.
func Described(dataDir string, backend datadir.Backend) error {
	// Where the record has an ID, that decides, and only a start learns it.
	if record, _ := datadir.Read(dataDir); record.StoreID != "" {
		backend.Store = ""
	}
	return datadir.Check(dataDir, backend)
}

// Servable refuses a store that is half-copied, is not the data directory's, or holds encrypted
// values. private is the plugin's word that only Bulkhead can have written the store.
func Servable(
	ctx context.Context, keys storecopy.Keyspace, backend datadir.Backend, dataDir string, private bool,
) error {
	if err := keys.Servable(ctx); err != nil {
		return fmt.Errorf("%s: %w", backend, err)
	}
	if err := datadir.Check(dataDir, backend); err != nil || private {
		return err
	}
	return refuseEncrypted(ctx, keys)
}

// refuseEncrypted reads every value, since any resource may be encrypted, and only in part. Served
// anyway, such objects would look damaged, and new ones would lie in the clear among them.
func refuseEncrypted(ctx context.Context, keys storecopy.Keyspace) error {
	all := storage.RangeRequest{Span: storage.Prefix(keys.Prefix + "/")}
	return keys.Store.Range(ctx, all, func(page storage.Page) error {
		for _, item := range page.Items {
			if bytes.HasPrefix(item.Value, encryptedMark) {
				return fmt.Errorf("the value at %q is encrypted, and Bulkhead can't decrypt values; "+
					"nothing has been changed. Run kube-apiserver with the identity provider first in its "+
					"--encryption-provider-config, and rewrite every encrypted object", item.Key)
			}
		}
		return nil
	})
}
