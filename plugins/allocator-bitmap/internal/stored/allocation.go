package stored

import (
	"encoding/json"
	"hash/crc32"
	"strconv"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
)

// The annotations of a RangeAllocation. kube-apiserver ignores them.
const (
	// checksumKey tells a bitmap that this plugin wrote from one that was damaged, or written by another program.
	checksumKey = "bulkhead.io/checksum"
	// farKey lists the taken offsets that have no bit, in JSON.
	farKey = "bulkhead.io/far-offsets"
)

// EncodeAllocation returns a bitmap as a RangeAllocation.
func EncodeAllocation(taken *bitmap.Bitmap) []byte {
	extent := []byte(taken.Space().Extent)
	data, offsets := taken.Snapshot()
	var metadata, far []byte
	if len(offsets) > 0 {
		far, _ = json.Marshal(offsets) // Numbers always encode.
		metadata = annotate(metadata, farKey, far)
	}
	metadata = annotate(metadata, checksumKey, []byte(checksum(extent, data, far)))
	return wrap("RangeAllocation", appendField(appendField(appendField(nil, 1, metadata), 2, extent), 3, data))
}

// DecodeAllocation reads a RangeAllocation of any range. It is intact if EncodeAllocation wrote it.
func DecodeAllocation(value []byte) (taken *bitmap.Bitmap, intact bool, err error) {
	var extent, data []byte
	annotations := map[string][]byte{}
	annotation := func(entry []byte) error {
		var key string
		var content []byte
		err := fields{1: text(&key), 2: raw(&content)}.read(entry)
		annotations[key] = content
		return err
	}
	if err := unwrap(value, "RangeAllocation", fields{1: fields{12: annotation}.read, 2: raw(&extent), 3: raw(&data)}); err != nil {
		return nil, false, err
	}
	space, err := bitmap.Parse(string(extent))
	if err != nil {
		return nil, false, err
	}
	var offsets []uint64
	far := annotations[farKey]
	if len(far) > 0 {
		if err := json.Unmarshal(far, &offsets); err != nil {
			return nil, false, err
		}
	}
	taken, err = bitmap.Restore(space, data, offsets)
	return taken, err == nil && string(annotations[checksumKey]) == checksum(extent, data, far), err
}

func annotate(metadata []byte, key string, value []byte) []byte {
	return appendField(metadata, 12, appendField(appendField(nil, 1, []byte(key)), 2, value))
}

func checksum(parts ...[]byte) string {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, crc32.IEEETable, part)
	}
	return strconv.FormatUint(uint64(sum), 16)
}
