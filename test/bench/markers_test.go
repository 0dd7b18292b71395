package main

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestMarkersAreCountedAcrossReads(t *testing.T) {
	text := strings.Repeat("some marker, half a mark; ", 5000)
	for _, body := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
		if found, err := countMarkers(body, "marker", -1); found != 5000 || err != nil {
			t.Errorf("found %d of 5000: %v", found, err)
		}
	}
}
