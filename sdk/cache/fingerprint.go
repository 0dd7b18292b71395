package cache

import "hash/crc32"

// Fingerprint lets a reader that has seen a value recognize it. Together with the key and the
// revision it guards against accidents, such as a store that began anew, and not against forgery.
type Fingerprint uint64

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// FingerprintOf is 0 only for an empty value.
func FingerprintOf(value []byte) Fingerprint {
	return Fingerprint(len(value))<<32 | Fingerprint(crc32.Checksum(value, castagnoli))
}

// Size is the length of the value.
func (f Fingerprint) Size() int { return int(f >> 32) }

// skim returns a copy of items with fingerprints for values.
func skim(items []Item) []Item {
	skimmed := make([]Item, len(items))
	for i, item := range items {
		if !item.Undecided && item.Skimmed == 0 {
			item.Skimmed, item.Value = FingerprintOf(item.Value), nil
		}
		skimmed[i] = item
	}
	return skimmed
}
