package respond

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math"
	"net/http"
	"slices"
)

// Parts answers 200 with the concatenation of parts. A client that has gone is not an error.
func Parts(w http.ResponseWriter, r *http.Request, contentType string, parts []Part) {
	if !slices.ContainsFunc(parts, func(part Part) bool { return part.packed }) {
		pieces := make([][]byte, len(parts))
		for i, part := range parts {
			pieces[i] = part.data
		}
		Bytes(w, r, http.StatusOK, contentType, pieces...)
		return
	}
	size := 0
	for _, part := range parts {
		size += part.size
	}
	joiner := Join(w, contentType, compressOrDeclare(w, r, size))
	defer joiner.Release()
	if joiner.Write(parts...) == nil {
		_ = joiner.Close()
	}
}

// Joiner writes a body part by part. A compressed body is one gzip member, made of the packed
// parts as they are and the plain ones as stored blocks.
type Joiner struct {
	stream   *Stream
	compress bool
	begun    bool
	// sum and size are for gzip's trailer, which counts modulo 2³².
	sum, size uint32
	scratch   bytes.Buffer
}

// Join writes the header of a 200. The caller must Release the joiner.
func Join(w http.ResponseWriter, contentType string, compress bool) *Joiner {
	writeHeader(w, http.StatusOK, contentType, compress)
	return &Joiner{stream: &Stream{w: w}, compress: compress}
}

var (
	// gzipHeader says deflate, with no name, no time and an unknown system.
	gzipHeader = []byte{0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff}
	// finalBlock is an empty stored block that ends the data.
	finalBlock = []byte{1, 0, 0, 0xff, 0xff}
)

// Write appends parts to the body.
func (j *Joiner) Write(parts ...Part) error {
	write := j.writeUnpacked
	if j.compress {
		write = j.writeCompressed
	}
	for _, part := range parts {
		if err := write(part); err != nil {
			return err
		}
	}
	return nil
}

func (j *Joiner) writeUnpacked(part Part) error {
	data, err := part.Unpack(&j.scratch)
	if err != nil {
		return err
	}
	return j.stream.Write(data)
}

func (j *Joiner) writeCompressed(part Part) error {
	if !j.begun {
		j.begun = true
		if err := j.stream.Write(gzipHeader); err != nil {
			return err
		}
	}
	j.size += uint32(part.size)
	if part.packed {
		j.sum = crcProduct(part.shift, j.sum) ^ part.sum
		return j.stream.Write(part.data)
	}
	j.sum = crc32.Update(j.sum, crc32.IEEETable, part.data)
	for block := range slices.Chunk(part.data, math.MaxUint16) {
		length := uint16(len(block))
		head := binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16([]byte{0}, length), ^length)
		if err := j.stream.Write(head, block); err != nil {
			return err
		}
	}
	return nil
}

// Close ends a body of one part or more.
func (j *Joiner) Close() error {
	if j.compress {
		trailer := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, j.sum), j.size)
		if err := j.stream.Write(finalBlock, trailer); err != nil {
			return err
		}
	}
	return j.stream.Flush()
}

// Release gives the buffers back.
func (j *Joiner) Release() { j.stream.Release() }
