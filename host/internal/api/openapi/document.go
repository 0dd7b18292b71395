package openapi

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"io"
	"net/http"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/klauspost/compress/gzip"
)

// document is one OpenAPI document. Each encoding is made once, by the first request that needs it.
type document struct {
	hash           string
	json, protobuf func() (packed, error)
}

func newDocument(hash string, buildJSON func() ([]byte, error),
	toProtobuf func(json []byte) ([]byte, error)) *document {
	d := &document{hash: hash}
	d.json = untilBuilt(func() (packed, error) {
		body, err := buildJSON()
		if err != nil {
			return packed{}, err
		}
		return pack(body)
	})
	d.protobuf = untilBuilt(func() (packed, error) {
		source, err := d.json()
		if err != nil {
			return packed{}, err
		}
		body, err := source.unpack()
		if err != nil {
			return packed{}, err
		}
		if body, err = toProtobuf(body); err != nil {
			return packed{}, err
		}
		return pack(body)
	})
	return d
}

// untilBuilt keeps build's first success. A failure may be another server's, and pass.
func untilBuilt(build func() (packed, error)) func() (packed, error) {
	var (
		mu   sync.Mutex
		kept packed
	)
	return func() (_ packed, err error) {
		mu.Lock()
		defer mu.Unlock()
		if kept.gzipped == nil {
			kept, err = build()
		}
		return kept, err
	}
}

func (d *document) describe(header http.Header, mediaType string) {
	header.Set("Content-Type", mediaType)
	header.Set("Etag", strconv.Quote(d.hash))
}

// write answers with the body. Nothing has been written if it returns an error.
func (d *document) write(w http.ResponseWriter, r *http.Request, mediaType string, gzipped bool,
	modified time.Time) error {
	// A client that kept its copy across a restart causes no build.
	if r.Method == http.MethodGet && r.Header.Get("If-None-Match") == strconv.Quote(d.hash) {
		w.Header().Del("Content-Type")
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	encoding := d.protobuf
	if mediaType == jsonType {
		encoding = d.json
	}
	content, err := encoding()
	if err != nil {
		return err
	}
	body := content.gzipped
	if gzipped && r.Header.Get("Range") == "" {
		w.Header().Set("Content-Encoding", "gzip")
	} else {
		body, err = content.unpack()
	}
	if err != nil {
		return err
	}
	http.ServeContent(w, r, "", modified, bytes.NewReader(body))
	return nil
}

// packed is a body as it is kept. Documents shrink about tenfold and clients cache them, so the memory
// saved is worth inflating one for each client that wants it plain.
type packed struct {
	gzipped []byte
	size    int
}

func pack(body []byte) (packed, error) {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	if _, err := writer.Write(body); err != nil {
		return packed{}, err
	}
	if err := writer.Close(); err != nil {
		return packed{}, err
	}
	return packed{gzipped: bytes.Clone(buffer.Bytes()), size: len(body)}, nil
}

func (p packed) unpack() ([]byte, error) {
	reader, err := gzip.NewReader(bytes.NewReader(p.gzipped))
	if err != nil {
		return nil, err
	}
	body := make([]byte, p.size)
	_, err = io.ReadFull(reader, body)
	return body, err
}

// buildFingerprint changes with Bulkhead's revision and with the version of any module that
// supplies definitions.
func buildFingerprint() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		// Clients cache by hash for a year. With no version to go by, every process is a new build.
		return time.Now().String()
	}
	return hashOf(info.String())
}

func hashOf(parts ...string) string {
	return fmt.Sprintf("%X", sha512.Sum512([]byte(strings.Join(parts, "\x00"))))
}
