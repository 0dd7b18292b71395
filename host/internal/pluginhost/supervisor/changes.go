package supervisor

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// facts is what a replacement needs to know of a process, which may have ended by then.
type facts struct {
	// store says more than whether it is Exclusive only for a storage plugin.
	store Store
	// files holds the checksum of each file that the config names, taken before the process started.
	files     map[string][sha256.Size]byte
	startTook time.Duration
}

func describedFacts(use string, description *bulkheadv1.DescribeResponse) facts {
	f := facts{files: map[string][sha256.Size]byte{}}
	f.store.Use, f.store.Store, f.store.Exclusive = use, description.GetStore(), description.GetExclusive()
	for _, path := range description.GetFiles() {
		if path != "" {
			f.files[path] = checksumOf(path)
		}
	}
	return f
}

// checksumOf is zero for all but a readable, regular file: what is wrong is the plugin's to say.
func checksumOf(path string) (sum [sha256.Size]byte) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return sum
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return sum
	}
	return sha256.Sum256(content)
}

func (s *slot) acceptedFacts() facts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.accepted
}

// differences names what would change if the slot ran next. It quotes no value of a config.
func (s *slot) differences(next *release) []string {
	var changed []string
	note := func(differs bool, what string) {
		if differs {
			changed = append(changed, what)
		}
	}
	old := s.release
	note(old.Use != next.Use, "use")
	note(old.Use == next.Use && !old.executable.sameAs(next.executable), "executable")
	note(old.SHA256 != next.SHA256, "sha256")
	note(!bytes.Equal(old.Config, next.Config), "config")
	note(!slices.Equal(old.Contracts, next.Contracts), "role")
	files := s.acceptedFacts().files
	for _, path := range slices.Sorted(maps.Keys(files)) {
		note(files[path] != checksumOf(path), path)
	}
	return changed
}

func (e *executable) sameAs(other *executable) bool {
	return os.SameFile(e.opened, other.opened) && e.opened.Size() == other.opened.Size() &&
		e.opened.ModTime().Equal(other.opened.ModTime())
}

// keepsStore refuses a successor of the storage plugin that would serve other data: every
// revision that clients, caches and watches hold would be meaningless there.
func (s *step) keepsStore() error {
	if s.slot.name != config.StoragePlugin || s.old == nil {
		return nil
	}
	const elsewhere = "plugins.storage.config leads to %s, but the data is in %s: %s"
	const advice = "which store holds the data can't change at a reload; set it back, or restart the server"
	was, now := s.slot.acceptedFacts().store, s.process.facts.store
	switch {
	case was.Store != "" && now.Store != "" && was.Store != now.Store:
		return fmt.Errorf(elsewhere, now.Store, was.Store, advice)
	case was.StoreID != "" && now.StoreID != "" && was.StoreID != now.StoreID:
		return fmt.Errorf(elsewhere, now.StoreID, was.StoreID, advice)
	case (was.Store == "" || now.Store == "") && !bytes.Equal(s.old.Config, s.next.Config):
		return fmt.Errorf("plugins.storage.config has changed, and the plugin does not say which store it leads to: %s",
			advice)
	}
	return nil
}

// ErrDataGone means that the storage plugin ended, and its next process found another store.
var ErrDataGone = errors.New("the data is gone")

// findsItsData is keepsStore for a restart. A store in memory never passes. Any other is left to
// Options.VetStore if that is set, since the data may come back, or have been restored under a new ID.
func (s *slot) findsItsData(restarted *process) error {
	if s.supervisor.options.VetStore != nil && !restarted.facts.store.Volatile() {
		return nil
	}
	was, now := s.acceptedFacts().store.StoreID, restarted.facts.store.StoreID
	if s.name != config.StoragePlugin || was == "" || now == "" || was == now {
		return nil
	}
	return fmt.Errorf("it ended, and %w: that was in %s, but the restarted plugin has %s; "+
		"start the server again to serve that instead", ErrDataGone, was, now)
}
