package backup

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

var (
	errNotBackup = errors.New("it is not a Bulkhead backup")
	errTruncated = errors.New("it is truncated or corrupt: it ends before its checksum")
)

func corrupt(how string) error { return errors.New("it is corrupt: " + how) }

// Backup is a file that has been read to its end and found whole.
type Backup struct {
	Header
	Keys int64

	content io.ReaderAt
}

// Verify reads all of a backup, holding one entry at a time.
func Verify(ctx context.Context, content io.ReaderAt) (*Backup, error) {
	b, err := survey(ctx, content)
	if err != nil {
		return nil, err
	}
	return b, nil
}

// survey returns what it has learnt even with an error.
func survey(ctx context.Context, content io.ReaderAt) (b *Backup, err error) {
	b = &Backup{content: content}
	if b.Header, err = readHeader(content); err != nil {
		return b, err
	}
	keys := storecopy.Keyspace{Prefix: b.Prefix}
	_, err = parse(ctx, content, func(entry storecopy.Entry) error {
		if keys.IsData(entry.Key) {
			b.Keys++
		}
		switch {
		case b.Cluster.ID != "":
		case entry.Key == keys.IdentityKey(): // A build that knew no identities took it for data.
			identity, _ := storecopy.ParseIdentity(entry.Value) // Failing that, the namespace comes later.
			b.Cluster = identity.Cluster
		case entry.Key == b.Prefix+storecopy.SystemNamespace:
			b.Cluster.ID = storecopy.IDImpliedBy(entry.Value)
		}
		return nil
	})
	return b, err
}

func readHeader(content io.ReaderAt) (Header, error) {
	return (&reader{input: io.NewSectionReader(content, 0, math.MaxInt64)}).header()
}

// Entries is a storecopy.Entries. It checks the file anew, in case that has changed.
func (b *Backup) Entries(ctx context.Context, visit func(storecopy.Entry) error) error {
	keys := storecopy.Keyspace{Prefix: b.Prefix}
	_, err := parse(ctx, b.content, func(entry storecopy.Entry) error {
		if !keys.IsData(entry.Key) {
			return nil
		}
		return visit(entry)
	})
	return err
}

func parse(ctx context.Context, content io.ReaderAt, visit func(storecopy.Entry) error) (Header, error) {
	input, sum := bufio.NewReaderSize(io.NewSectionReader(content, 0, math.MaxInt64), bufferBytes), sha256.New()
	r := &reader{input: io.TeeReader(input, sum)}
	header, err := r.header()
	if err != nil {
		return header, err
	}
	for previous := ""; ; {
		key := string(r.field(maxKeyBytes))
		if key == "" {
			break
		}
		ttl := time.Duration(r.number()) * time.Second
		entry := storecopy.Entry{Key: key, TTL: ttl, Value: r.field(maxValueBytes)}
		if err := errors.Join(r.err, ctx.Err()); err != nil {
			return header, err
		}
		if key <= previous || !strings.HasPrefix(key, header.Prefix+"/") {
			return header, corrupt("a key is out of place")
		}
		if err := visit(entry); err != nil {
			return header, err
		}
		previous = key
	}

	computed := sum.Sum(nil)
	stored := r.bytes(sha256.Size)
	switch {
	case r.err != nil:
		return header, r.err
	case !bytes.Equal(stored, computed):
		return header, corrupt("its checksum does not match")
	}
	_, err = input.ReadByte()
	switch {
	case err == nil:
		return header, corrupt("something follows its checksum")
	case !errors.Is(err, io.EOF):
		return header, err
	}
	return header, nil
}

// reader keeps its first error, and reads only zeros and nils after it.
type reader struct {
	input io.Reader
	err   error
}

func (r *reader) header() (header Header, err error) {
	start := r.bytes(len(magic))
	if string(start) != magic && (r.err == nil || errors.Is(r.err, errTruncated)) {
		return header, errNotBackup
	}
	version := r.number()
	if r.err == nil && (version < 1 || version > format) {
		return header, fmt.Errorf("it has format %d, and this bulkhead reads only 1 to %d; run a newer bulkhead",
			version, format)
	}
	described := r.field(maxHeaderBytes)
	if r.err != nil {
		return header, r.err
	}
	// The upper bound leaves a restore room to raise the revision.
	if json.Unmarshal(described, &header) != nil || header.Revision < 1 || header.Revision > math.MaxInt64/2 ||
		!strings.HasPrefix(header.Prefix, "/") || header.Cluster != (datadir.Cluster{}) && !header.Cluster.Valid() {
		return header, corrupt("its header can't be read")
	}
	return header, nil
}

func (r *reader) bytes(size int) []byte {
	if r.err != nil {
		return nil
	}
	content := make([]byte, size)
	_, r.err = io.ReadFull(r.input, content)
	if r.err == nil {
		return content
	}
	if errors.Is(r.err, io.EOF) || errors.Is(r.err, io.ErrUnexpectedEOF) {
		r.err = errTruncated
	}
	return nil
}

func (r *reader) number() uint32 {
	if content := r.bytes(4); content != nil {
		return binary.BigEndian.Uint32(content)
	}
	return 0
}

func (r *reader) field(limit uint32) []byte {
	size := r.number()
	if size > limit {
		r.err = corrupt("a length is beyond the format's limit")
	}
	return r.bytes(int(size))
}
