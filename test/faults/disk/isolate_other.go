//go:build !linux

package disk

import "errors"

// Isolate needs Linux. Here it only has Mount say so.
func Isolate() { errNotIsolated = errors.ErrUnsupported }
