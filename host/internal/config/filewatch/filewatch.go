// Package filewatch follows a file that applies as soon as it changes.
//
// It compares contents at intervals. Notifications would be quicker, but they miss a swapped link
// above the file, which is how a mounted ConfigMap changes, and all that happens on a network mount.
package filewatch

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	// interval is also how long new content must hold still, so that a file is not taken half-written.
	interval = 250 * time.Millisecond
	// retryInterval is for refused content, whose fault may lie in another file.
	retryInterval = 5 * time.Second
)

// File is one followed file.
type File struct {
	Path string

	first   reading
	refusal atomic.Pointer[error]
}

// New notes what the file holds. Call it before reading the file for use, so that no change falls between.
func New(path string) *File { return &File{Path: path, first: read(path)} }

// Follow calls apply with each new content, and report with each new outcome, until ctx ends. A file
// that can't be read is only reported. One that could not be read by New, such as a pipe, is not followed.
func (f *File) Follow(ctx context.Context, apply func(content []byte) error, report func(content []byte, err error)) {
	if f.first.err != nil {
		return
	}
	previous, tried, triedAt := f.first, f.first, time.Now()
	for retry.Sleep(ctx, interval) {
		now := read(f.Path)
		settled, isNew := now.equal(previous), !now.equal(tried)
		previous = now
		if due := isNew || f.Err() != nil && time.Since(triedAt) >= retryInterval; !settled || !due {
			continue
		}
		err := now.err
		if err == nil {
			err = apply(now.content)
		}
		if err != nil && (ctx.Err() != nil || !now.equal(read(f.Path))) {
			continue // The failure says nothing about what the file holds now.
		}
		if isNew || !sameError(err, f.Err()) {
			f.refusal.Store(&err)
			report(now.content, err)
		}
		tried, triedAt = now, time.Now()
	}
}

// Err is why what the file holds is not in force, or nil.
func (f *File) Err() error {
	if err := f.refusal.Load(); err != nil {
		return *err
	}
	return nil
}

// Holds is for an apply that reads the file by itself, and must know that it got the settled content.
func (f *File) Holds(content []byte) bool { return read(f.Path).equal(reading{content: content}) }

// First returns what the file held at New.
func (f *File) First() []byte { return f.first.content }

type reading struct {
	content []byte
	err     error
}

// read leaves a pipe alone: reading would empty it, or wait for a writer.
func read(path string) reading {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return reading{err: fmt.Errorf("%s is not a regular file", path)}
	}
	content, err := os.ReadFile(path)
	return reading{content, err}
}

func (r reading) equal(other reading) bool {
	return bytes.Equal(r.content, other.content) && sameError(r.err, other.err)
}

func sameError(a, b error) bool {
	return a == nil && b == nil || a != nil && b != nil && a.Error() == b.Error()
}
