package keyring

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

const (
	blockType     = "BULKHEAD CLUSTER KEY"
	keyFileFormat = 1
	// maxKeyFileBytes is thousands of keys, and keeps a mistaken path from filling the memory.
	maxKeyFileBytes = 1 << 20
)

// ReadKeyFile reads a cluster.key or a backup's key file, which may be a pipe. It returns at least one key.
func ReadKeyFile(path string) ([]Key, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxKeyFileBytes))
	if err != nil {
		return nil, err
	}
	if content, err = textfile.Decode(content); err != nil {
		return nil, fmt.Errorf("%s is %w: %w", path, errDamagedFile, err)
	}
	var keys []Key
	for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
		version, _ := strconv.Atoi(block.Headers["Format"]) // 0 is no format.
		if block.Type == blockType && version > keyFileFormat {
			return nil, fmt.Errorf("%s has format %d, and this bulkhead reads only up to %d; %w",
				path, version, keyFileFormat, errNewer)
		}
		key := secretKey(Cluster, block.Bytes)
		if block.Type == blockType && version > 0 && len(key.Secret) == secretBytes && key.ID == block.Headers["Id"] {
			keys = append(keys, key)
		}
	}
	// The PEM decoder skips a block that it can't read.
	if len(keys) == 0 || len(keys) < bytes.Count(content, []byte("-----BEGIN ")) {
		return nil, fmt.Errorf("%s is %w, or is no Bulkhead cluster key", path, errDamagedFile)
	}
	return keys, nil
}

// EncodeKeyFile returns what ReadKeyFile reads. Each key appears once.
func EncodeKeyFile(keys []Key) []byte {
	var content []byte
	for i, key := range keys {
		if key.Secret != nil && !holds(keys[:i], key.ID) {
			headers := map[string]string{"Format": strconv.Itoa(keyFileFormat), "Id": key.ID}
			block := &pem.Block{Type: blockType, Headers: headers, Bytes: key.Secret}
			content = append(content, pem.EncodeToMemory(block)...)
		}
	}
	return content
}

func holds(keys []Key, id string) bool {
	return slices.ContainsFunc(keys, func(key Key) bool { return key.ID == id })
}

// Lacking says why the file at path, which holds keys, does not open the record.
func (r *Record) Lacking(path string, keys []Key) error {
	return fmt.Errorf("%w: key %s is needed, and %s", ErrWrongKey, r.ClusterKey, DescribeKeyFile(path, keys))
}

// DescribeKeyFile names the keys that the file at path holds. With none, it is missing.
func DescribeKeyFile(path string, keys []Key) string {
	if len(keys) == 0 {
		return path + " is missing"
	}
	var ids []string
	for _, key := range keys {
		ids = append(ids, key.ID)
	}
	return path + " holds " + strings.Join(ids, ", ")
}
