package checks

import (
	"fmt"
	"maps"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
)

// UniqueAddresses checks that at no revision two Services hold the same cluster IP or node port.
func UniqueAddresses(h history.History) error {
	holders := map[string]string{}
	for _, change := range h.Changes() {
		maps.DeleteFunc(holders, func(_, holder string) bool { return holder == change.Key })
		if change.Deleted {
			continue
		}
		for _, address := range change.Addresses {
			if holder, held := holders[address]; held {
				return fmt.Errorf("at revision %d, %s and %s both hold %s", change.Revision, holder, change.Key, address)
			}
			holders[address] = change.Key
		}
	}
	return nil
}
