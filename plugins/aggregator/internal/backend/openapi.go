package backend

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

const openAPITimeout = 15 * time.Second

var openAPIReader = delegate.User{Name: "system:aggregator"}

// readOpenAPI leaves in known what it fails to read anew. A server need not publish either version.
func (b *Backend) readOpenAPI(ctx context.Context, known *knowledge) error {
	return errors.Join(b.readV3Index(ctx, known), b.readV2(ctx, known))
}

func (b *Backend) readV3Index(ctx context.Context, known *knowledge) error {
	got, err := b.get(ctx, openAPIReader, "/openapi/v3", nil, openAPITimeout)
	switch {
	case err != nil:
		return err
	case got.code == http.StatusNotFound:
		known.route.OpenAPIV3Hash = ""
		return nil
	}
	var index struct {
		Paths map[string]struct{ ServerRelativeURL string }
	}
	if got.code != http.StatusOK || json.Unmarshal(got.body, &index) != nil {
		return fmt.Errorf("%s answered %d with no OpenAPI index", got.url, got.code)
	}
	known.route.OpenAPIV3Hash = ""
	if entry, found := index.Paths[strings.TrimPrefix(b.root, "/")]; found {
		_, rawQuery, _ := strings.Cut(entry.ServerRelativeURL, "?")
		query, _ := url.ParseQuery(rawQuery) // It returns what it could read.
		known.route.OpenAPIV3Hash = strings.ToValidUTF8(cmp.Or(query.Get("hash"), "none"), "?")
	}
	return nil
}

func (b *Backend) readV2(ctx context.Context, known *knowledge) error {
	header := http.Header{}
	if known.v2ETag != "" {
		header.Set("If-None-Match", known.v2ETag)
	}
	got, err := b.get(ctx, openAPIReader, "/openapi/v2", header, openAPITimeout)
	switch {
	case err != nil:
		return err
	case got.code == http.StatusNotModified:
	case got.code == http.StatusNotFound:
		known.route.OpenAPIV2, known.v2ETag = nil, ""
	case got.code == http.StatusOK && json.Valid(got.body):
		known.route.OpenAPIV2, known.v2ETag = got.body, got.header.Get("Etag")
	default:
		return fmt.Errorf("%s answered %d with no OpenAPI document", got.url, got.code)
	}
	return nil
}
