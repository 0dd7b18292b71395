package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"
)

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// countMarkers reads to the end or until it has seen marker enough times, if enough is not negative.
func countMarkers(body io.Reader, marker string, enough int) (int, error) {
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	found, kept := 0, 0
	for enough < 0 || found < enough {
		read, err := body.Read(buffer[kept:])
		data := buffer[:kept+read]
		found += bytes.Count(data, []byte(marker))
		// The tail is too short to hold a whole marker, so none is counted twice.
		kept = copy(buffer[:], data[max(0, len(data)-len(marker)+1):])
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return found, err
		}
	}
	return found, nil
}

// awaitEvents reads a watch until it has brought want events of a type.
func awaitEvents(watch io.Reader, eventType string, want int) error {
	seen, err := countMarkers(watch, eventType, want)
	if seen != want {
		err = errors.Join(fmt.Errorf("a watcher saw %d of %d events", seen, want), err)
	}
	return err
}
