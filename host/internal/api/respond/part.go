package respond

import (
	"bytes"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/flate"
)

// Part is a stretch of a response body. A packed one was compressed by itself, so it is small to
// keep, and fits into any gzip response without being compressed again.
type Part struct {
	data []byte
	// size is the length before packing.
	size   int
	packed bool
	// sum is the CRC-32 of the unpacked bytes. shift carries the CRC of what precedes them past them.
	sum, shift uint32
}

// Plain returns data as a part.
func Plain(data []byte) Part { return Part{data: data, size: len(data)} }

type packer struct {
	writer *flate.Writer
	out    bytes.Buffer
}

var (
	packers = sync.Pool{New: func() any {
		writer, _ := flate.NewWriter(nil, flate.BestSpeed) // The level is valid.
		return &packer{writer: writer}
	}}
	unpackers = sync.Pool{New: func() any { return flate.NewReader(nil) }}
)

// Pack returns a packed copy of data: deflate blocks that end on a whole byte, none of them final.
func Pack(data []byte) Part {
	p := packers.Get().(*packer)
	defer packers.Put(p)
	p.out.Reset()
	p.writer.Reset(&p.out)
	_, _ = p.writer.Write(data) // A buffer takes every write.
	_ = p.writer.Flush()
	return Part{
		data: bytes.Clone(p.out.Bytes()), size: len(data), packed: true, sum: crc32.ChecksumIEEE(data),
		shift: crcShift(len(data)),
	}
}

// Size is the part's length in a body that is not compressed.
func (p Part) Size() int { return p.size }

// Footprint is the memory that the part holds.
func (p Part) Footprint() int { return cap(p.data) }

// Unpack returns the part's bytes, which must not be modified. It may use scratch for them.
func (p Part) Unpack(scratch *bytes.Buffer) ([]byte, error) {
	if !p.packed {
		return p.data, nil
	}
	reader := unpackers.Get().(io.Reader)
	defer unpackers.Put(reader)
	if err := reader.(flate.Resetter).Reset(bytes.NewReader(p.data), nil); err != nil {
		return nil, err
	}
	scratch.Reset()
	scratch.Grow(p.size)
	data := scratch.AvailableBuffer()[:p.size]
	_, err := io.ReadFull(reader, data)
	return data, err
}

// A CRC is a polynomial over GF(2), here with x⁰ in the top bit. That of two stretches joined is
// the first one's times x to the power of the second's length in bits, plus the second one's.
const (
	crcOne  = 1 << 31
	crcByte = crcOne >> 8
)

func crcShift(length int) uint32 {
	shift := uint32(crcOne)
	for power := uint32(crcByte); length > 0; length, power = length>>1, crcProduct(power, power) {
		if length&1 == 1 {
			shift = crcProduct(shift, power)
		}
	}
	return shift
}

func crcProduct(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		if a&crcOne != 0 {
			product ^= b
		}
		b = b>>1 ^ (b&1)*crc32.IEEE
	}
	return product
}
