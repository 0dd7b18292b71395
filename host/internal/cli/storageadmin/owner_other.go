//go:build !linux

package storageadmin

import "errors"

func become(int, int, []int) (resume func() error, _ error) { return nil, errors.ErrUnsupported }
