// Package codec reads Services, and reads and writes RangeAllocations, as kube-apiserver stores them.
package codec

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// The annotations of a RangeAllocation. kube-apiserver ignores them.
const (
	// checksumKey tells a bitmap that this plugin wrote from one that was damaged, or written by another program.
	checksumKey = "bulkhead.io/checksum"
	// farKey lists the taken offsets that have no bit, in JSON.
	farKey = "bulkhead.io/far-offsets"
)

const rangeField, dataField = 2, 3

var allocationType = stored.Type{APIVersion: "v1", Kind: "RangeAllocation"}

// EncodeAllocation returns a bitmap as a RangeAllocation.
func EncodeAllocation(taken *bitmap.Bitmap) []byte {
	extent := []byte(taken.Space().Extent)
	data, offsets := taken.Snapshot()
	var metadata, far []byte
	if len(offsets) > 0 {
		far, _ = json.Marshal(offsets) // Numbers always encode.
		metadata = stored.AppendEntry(metadata, stored.AnnotationsField, farKey, string(far))
	}
	metadata = stored.AppendEntry(metadata, stored.AnnotationsField, checksumKey, checksum(extent, data, far))
	message := stored.AppendField(nil, stored.MetadataField, metadata)
	message = stored.AppendField(message, rangeField, extent)
	return stored.Wrap(allocationType, stored.AppendField(message, dataField, data))
}

// DecodeAllocation reads a RangeAllocation of any range. It is intact if EncodeAllocation wrote it.
func DecodeAllocation(value []byte) (taken *bitmap.Bitmap, intact bool, err error) {
	var extent, data []byte
	annotations := map[string]string{}
	err = read(value, allocationType.Kind, stored.Fields{
		stored.MetadataField: stored.Fields{stored.AnnotationsField: stored.Map(annotations)}.Read,
		rangeField:           stored.Bytes(&extent),
		dataField:            stored.Bytes(&data),
	})
	if err != nil {
		return nil, false, err
	}
	space, err := bitmap.Parse(string(extent))
	if err != nil {
		return nil, false, err
	}
	var offsets []uint64
	far := []byte(annotations[farKey])
	if len(far) > 0 {
		if err := json.Unmarshal(far, &offsets); err != nil {
			return nil, false, err
		}
	}
	taken, err = bitmap.Restore(space, data, offsets)
	return taken, err == nil && annotations[checksumKey] == checksum(extent, data, far), err
}

// read takes only a protobuf value of that kind.
func read(value []byte, kind string, fields stored.Fields) error {
	found, message, err := stored.Unwrap(value)
	if err != nil {
		return err
	}
	if found.Kind != kind {
		return fmt.Errorf("it holds no %s", kind)
	}
	return fields.Read(message)
}

func checksum(parts ...[]byte) string {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return strconv.FormatUint(uint64(sum), 16)
}
