package server

import (
	"bytes"
	"context"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// encryptedMark starts each value that one of kube-apiserver's encryption providers has written.
var encryptedMark = []byte("k8s:enc:")

// refuseEncrypted runs before anything is written. Served anyway, such objects would look damaged,
// and new ones would lie in the clear among them. Any resource may be encrypted, and only in part,
// so every value is read; but only in a store that kube-apiserver could have reached.
func (h *host) refuseEncrypted(ctx context.Context) error {
	if h.settings.Plugins[config.StoragePlugin].Config["endpoints"] == nil {
		return nil
	}
	return h.api.storage.Range(ctx, storage.RangeRequest{Span: storage.Prefix(h.settings.StoragePrefix + "/")}, func(page storage.Page) error {
		for _, item := range page.Items {
			if bytes.HasPrefix(item.Value, encryptedMark) {
				return fmt.Errorf("the value at %q is encrypted, and Bulkhead can't decrypt values; nothing has been changed. "+
					"Run kube-apiserver with the identity provider first in its --encryption-provider-config, and rewrite every encrypted object", item.Key)
			}
		}
		return nil
	})
}
