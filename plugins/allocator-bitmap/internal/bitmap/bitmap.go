package bitmap

import (
	"errors"
	"iter"
	"maps"
	"math/big"
	"math/bits"
	"math/rand/v2"
	"slices"
)

// Bitmap is the taken values of a Space, by their offsets.
type Bitmap struct {
	space Space
	near  big.Int
	// far holds the values of a huge range that have no bit. They are only ever asked for by name.
	far map[uint64]bool
}

// New returns a bitmap with nothing taken.
func New(space Space) *Bitmap { return &Bitmap{space: space, far: map[uint64]bool{}} }

// Restore is the reverse of Snapshot.
func Restore(space Space, data []byte, far []uint64) (*Bitmap, error) {
	b := New(space)
	b.near.SetBytes(data)
	outside := func(offset uint64) bool { return offset >= space.size }
	if uint64(b.near.BitLen()) > space.bits || slices.ContainsFunc(far, outside) {
		return nil, errors.New("it marks values beyond its range")
	}
	b.SetAll(far, true)
	return b, nil
}

// Snapshot returns the bits as a big-endian number, value 0 in the lowest, and the offsets that have no bit.
func (b *Bitmap) Snapshot() (data []byte, far []uint64) {
	return b.near.Bytes(), slices.Sorted(maps.Keys(b.far))
}

// Space returns the range that the bitmap covers.
func (b *Bitmap) Space() Space { return b.space }

// Clone returns a copy.
func (b *Bitmap) Clone() *Bitmap {
	clone := &Bitmap{space: b.space, far: maps.Clone(b.far)}
	clone.near.Set(&b.near)
	return clone
}

// Equal reports whether two bitmaps of one Space have the same values taken.
func (b *Bitmap) Equal(other *Bitmap) bool {
	return b.near.Cmp(&other.near) == 0 && maps.Equal(b.far, other.far)
}

// Within returns the taken values that another range has too.
func (b *Bitmap) Within(space Space) *Bitmap {
	if space == b.space {
		return b.Clone()
	}
	moved := New(space)
	for offset := range b.All() {
		if offset, ok := space.Offset(b.space.Text(offset)); ok {
			moved.Set(offset, true)
		}
	}
	return moved
}

// Has reports whether a value is taken.
func (b *Bitmap) Has(offset uint64) bool {
	if offset >= b.space.bits {
		return b.far[offset]
	}
	return b.near.Bit(int(offset)) == 1
}

// Set marks a value as taken or free.
func (b *Bitmap) Set(offset uint64, taken bool) {
	switch near := offset < b.space.bits; {
	case near && taken:
		b.near.SetBit(&b.near, int(offset), 1)
	case near:
		b.near.SetBit(&b.near, int(offset), 0)
	case taken:
		b.far[offset] = true
	default:
		delete(b.far, offset)
	}
}

// SetAll is Set for several values.
func (b *Bitmap) SetAll(offsets []uint64, taken bool) {
	for _, offset := range offsets {
		b.Set(offset, taken)
	}
}

// Pick returns a free value at random, and one of the low band only if there is no other.
func (b *Bitmap) Pick(random *rand.Rand) (uint64, bool) {
	if offset, ok := b.pickBetween(random, b.space.band, b.space.bits); ok {
		return offset, true
	}
	return b.pickBetween(random, 0, b.space.band)
}

func (b *Bitmap) pickBetween(random *rand.Rand, from, to uint64) (uint64, bool) {
	if from >= to {
		return 0, false
	}
	count := to - from
	start := random.Uint64N(count)
	for step := range count {
		if offset := from + (start+step)%count; !b.Has(offset) {
			return offset, true
		}
	}
	return 0, false
}

// All yields the taken values in order.
func (b *Bitmap) All() iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		for i, word := range b.near.Bits() {
			for ; word != 0; word &= word - 1 {
				if !yield(uint64(i*bits.UintSize + bits.TrailingZeros(uint(word)))) {
					return
				}
			}
		}
		slices.Values(slices.Sorted(maps.Keys(b.far)))(yield)
	}
}

// Count returns how many values are taken, and how many Pick can still give.
func (b *Bitmap) Count() (used, free int) {
	for _, word := range b.near.Bits() {
		used += bits.OnesCount(uint(word))
	}
	return used + len(b.far), int(b.space.bits) - used
}
