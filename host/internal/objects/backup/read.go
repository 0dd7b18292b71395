package backup

import (
	"bufio"
	"bytes"
	"cmp"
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
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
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
	// Keyring is nil if the backup has none. Sealed counts the values that need it, and Readable the others.
	Keyring          *keyring.Record
	Sealed, Readable int64
	// Exposed counts the Secrets that no key at all has sealed.
	Exposed int64
	// KeyringError is why the backup's keyring can't be read.
	KeyringError error

	content io.ReaderAt
}

// Verify reads all of a backup, holding one entry at a time.
func Verify(ctx context.Context, content io.ReaderAt) (*Backup, error) {
	b, err := survey(ctx, fromStart(content))
	if err != nil {
		return nil, err
	}
	b.content = content
	return b, nil
}

// Stream is Save for an output that can't be read back or taken back. After an error it is no whole backup.
func Stream(ctx context.Context, output io.Writer, write func(io.Writer) error) (*Backup, error) {
	reading, writing := io.Pipe()
	written := make(chan error, 1)
	go func() {
		err := write(writing)
		_ = writing.CloseWithError(err) // It never fails.
		written <- err
	}()
	b, err := survey(ctx, io.TeeReader(reading, output))
	_ = reading.CloseWithError(err)
	return b, cmp.Or(<-written, err)
}

func fromStart(content io.ReaderAt) io.Reader { return io.NewSectionReader(content, 0, math.MaxInt64) }

// survey returns what it has learnt even with an error.
func survey(ctx context.Context, content io.Reader) (*Backup, error) {
	b := &Backup{}
	err := parse(ctx, content, &b.Header, func(entry storecopy.Entry) error {
		keys := storecopy.Keyspace{Prefix: b.Prefix}
		if keys.IsData(entry.Key) {
			b.count(entry)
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

func (b *Backup) count(entry storecopy.Entry) {
	b.Keys++
	switch {
	case entry.Key == keyring.RecordKey(b.Prefix):
		b.Keyring, b.KeyringError = keyring.ParseRecord(entry.Value)
	case keyring.IsSealed(entry.Value):
		b.Sealed++
	default:
		b.Readable++
		if strings.HasPrefix(entry.Key, b.Prefix+"/secrets/") && !stored.IsSealed(entry.Value) {
			b.Exposed++
		}
	}
}

func readHeader(content io.ReaderAt) (Header, error) {
	return (&reader{input: fromStart(content)}).header()
}

// Entries is a storecopy.Entries. It checks the file anew, in case that has changed.
func (b *Backup) Entries(ctx context.Context, visit func(storecopy.Entry) error) error {
	keys := storecopy.Keyspace{Prefix: b.Prefix}
	return parse(ctx, fromStart(b.content), &Header{}, func(entry storecopy.Entry) error {
		if !keys.IsData(entry.Key) {
			return nil
		}
		return visit(entry)
	})
}

// parse fills in header before the first visit.
func parse(ctx context.Context, content io.Reader, header *Header, visit func(storecopy.Entry) error) error {
	input, sum := bufio.NewReaderSize(content, bufferBytes), sha256.New()
	r := &reader{input: io.TeeReader(input, sum)}
	read, err := r.header()
	if err != nil {
		return err
	}
	*header = read
	for previous := ""; ; {
		key := string(r.field(maxKeyBytes))
		if key == "" {
			break
		}
		ttl := time.Duration(r.number()) * time.Second
		entry := storecopy.Entry{Key: key, TTL: ttl, Value: r.field(maxValueBytes)}
		if err := errors.Join(r.err, ctx.Err()); err != nil {
			return err
		}
		if key <= previous || !strings.HasPrefix(key, header.Prefix+"/") {
			return corrupt("a key is out of place")
		}
		if err := visit(entry); err != nil {
			return err
		}
		previous = key
	}

	computed := sum.Sum(nil)
	recorded := r.bytes(sha256.Size)
	switch {
	case r.err != nil:
		return r.err
	case !bytes.Equal(recorded, computed):
		return corrupt("its checksum does not match")
	}
	_, err = input.ReadByte()
	switch {
	case err == nil:
		return corrupt("something follows its checksum")
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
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
