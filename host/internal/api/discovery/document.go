package discovery

import (
	"crypto/sha512"
	"encoding/json"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

// document is encoded once for each format that a client asks for. Only the bytes are kept.
type document struct {
	build func() runtime.Object
	// etag is quoted, and the same for every format.
	etag func() (string, error)

	mutex   sync.Mutex
	encoded map[format][]byte
}

type format struct {
	mediaType string
	pretty    bool
}

func newDocument(build func() runtime.Object) *document {
	etag := sync.OnceValues(func() (string, error) {
		content, err := json.Marshal(build())
		return fmt.Sprintf(`"%X"`, sha512.Sum512(content)), err
	})
	return &document{build: build, etag: etag, encoded: map[format][]byte{}}
}

// encode returns bytes that the caller must not modify.
func (d *document) encode(media respond.Media) ([]byte, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	key := format{media.MediaType, media.Pretty}
	if body, ok := d.encoded[key]; ok {
		return body, nil
	}
	body, err := runtime.Encode(media.Encoder(), d.build())
	if err != nil {
		return nil, err
	}
	d.encoded[key] = body
	return body, nil
}
