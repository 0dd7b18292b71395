// Package backup writes and reads backup files. docs/reference/formats.md describes the format.
package backup

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

const (
	magic = "BULKHEAD-BACKUP\n"
	// format rises whenever an older Bulkhead would misread a file.
	format = 2

	maxHeaderBytes = 64 << 10
	maxKeyBytes    = 1 << 20
	maxValueBytes  = 64 << 20
	bufferBytes    = 64 << 10
)

// Header says what a backup is of. Readers pass over fields that they don't know.
type Header struct {
	// Prefix is the storagePrefix that every key is under.
	Prefix string `json:"prefix"`
	// Revision is the one at which all keys were read.
	Revision int64     `json:"revision"`
	Taken    time.Time `json:"taken"`
	// Cluster is new in format 2. Verify works out that of an older file from its data.
	Cluster datadir.Cluster `json:"cluster,omitzero"`
}

// Begin returns the header of a backup of the keyspace as it is now.
func Begin(ctx context.Context, keyspace storecopy.Keyspace, now time.Time) (Header, error) {
	revision, err := keyspace.Readable(ctx)
	if err != nil {
		return Header{}, err
	}
	identity, err := keyspace.Identity(ctx)
	return Header{Prefix: keyspace.Prefix, Revision: revision, Taken: now.UTC(), Cluster: identity.Cluster}, err
}

// Write streams a backup. After an error the checksum is missing, so no reader accepts what was written.
func Write(ctx context.Context, output io.Writer, header Header, entries storecopy.Entries) error {
	described, err := json.Marshal(header)
	if err != nil {
		return err
	}
	sum := sha256.New()
	// A bufio.Writer keeps its first error, and returns it from every later call.
	buffered := bufio.NewWriterSize(io.MultiWriter(output, sum), bufferBytes)
	number := func(n int) {
		_, _ = buffered.Write(binary.BigEndian.AppendUint32(buffered.AvailableBuffer(), uint32(n)))
	}
	field := func(content []byte) error {
		number(len(content))
		_, err := buffered.Write(content)
		return err
	}

	_, _ = buffered.WriteString(magic)
	number(format)
	_ = field(described)
	err = entries(ctx, func(entry storecopy.Entry) error {
		if len(entry.Key) > maxKeyBytes || len(entry.Value) > maxValueBytes {
			return fmt.Errorf("%.200q is too large for a backup", entry.Key)
		}
		_ = field([]byte(entry.Key))
		number(int(entry.TTL / time.Second))
		return field(entry.Value)
	})
	if err != nil {
		return err
	}
	number(0)
	if err := buffered.Flush(); err != nil {
		return err
	}
	_, err = output.Write(sum.Sum(nil))
	return err
}
