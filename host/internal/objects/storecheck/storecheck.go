// Package storecheck decides whether a store may be served, and holds a running host to its cluster.
package storecheck

import (
	"bytes"
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// encryptedMark starts each value that one of kube-apiserver's encryption providers has written.
var encryptedMark = []byte("k8s:enc:")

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
