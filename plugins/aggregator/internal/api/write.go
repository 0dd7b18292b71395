package api

import (
	"context"
	"net/http"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// UserAgent names the field manager of the plugin's writes. It is kube-apiserver's, so that the
// objects have one owner whichever server opens the storage.
const UserAgent = "kube-apiserver/bulkhead-aggregator"

// Create posts an object to a collection. It is no error if someone else was first: that object's
// event will come, and the caller will look again.
func Create(ctx context.Context, client *kube.Client, collection string, object any) error {
	if err := client.Create(ctx, collection, object); kube.StatusOf(err).Code != http.StatusConflict {
		return err
	}
	return nil
}

// Patch merges changes into the object at path, unless that has changed since it was seen.
func Patch(ctx context.Context, client *kube.Client, path string, seen kube.Metadata, changes map[string]any) error {
	changes["metadata"] = kube.Metadata{ResourceVersion: seen.ResourceVersion}
	return client.Patch(ctx, path, changes)
}
