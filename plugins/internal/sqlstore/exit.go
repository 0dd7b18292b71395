package sqlstore

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

var errReplaced = fmt.Errorf("%w: the database now holds another store", storage.ErrUnavailable)

// replaced stops the store for good. Only the host can tell whether the other one may be served.
func (s *Store) replaced(detail string) error {
	err := fmt.Errorf("%w: %s", errReplaced, detail)
	s.end(err)
	return err
}

// ExitWhenReplaced ends the process if the tables turn into another store's, so that the host starts a
// new process and judges what that finds. It returns when the store is closed.
func (s *Store) ExitWhenReplaced() {
	<-s.running.Done()
	if cause := context.Cause(s.running); errors.Is(cause, errReplaced) {
		s.logger.Error("exiting, and changing nothing", "cause", cause)
		os.Exit(1)
	}
}
