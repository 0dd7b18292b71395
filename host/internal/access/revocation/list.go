package revocation

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// Interval is how often a host calls Sync.
	Interval = time.Second
	// trustedFor is how long a reading of a shared store stands for what that holds.
	trustedFor = 4 * time.Second
	// syncTimeout keeps a call that a broken link has swallowed from ending the readings.
	syncTimeout = 10 * time.Second
)

// Options configures a List.
type Options struct {
	// Dir is the folder of the host's own copy.
	Dir    string
	Store  storage.Store
	Prefix string
	// Shared reports whether another host can revoke.
	Shared func() bool
}

// List is one host's view of the revocations. It only grows.
type List struct {
	options Options
	known   atomic.Pointer[set]
	reading atomic.Pointer[reading]

	// turn is held to change the list, and guards saved.
	turn  chan struct{}
	saved *set
}

// reading is the latest answer of the store.
type reading struct {
	// began is zero if there has been none.
	began time.Time
	// unreadable tells of a key that may revoke anyone.
	unreadable error
	replaced   chan struct{}
}

// Open reads the host's own copy, and does not call the store.
func Open(options Options) (*List, error) {
	held, err := readFile(options.Dir)
	if err != nil {
		return nil, err
	}
	l := &List{options: options, turn: make(chan struct{}, 1), saved: &held}
	l.known.Store(&held)
	l.reading.Store(&reading{replaced: make(chan struct{})})
	return l, nil
}

// AwaitCurrent returns once the list can lack no revocation that is more than a few seconds old.
func (l *List) AwaitCurrent(ctx context.Context) error {
	asked := time.Now()
	for {
		last := l.reading.Load()
		if !last.began.IsZero() && (asked.Sub(last.began) < trustedFor || !l.options.Shared()) {
			return last.unreadable
		}
		if _, bounded := ctx.Deadline(); !bounded {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, syncTimeout)
			defer cancel()
		}
		select {
		case <-last.replaced:
		case <-ctx.Done():
			return errors.New("the store does not answer")
		}
	}
}

// Sync makes the list, the store and the host's copy each hold all that any of them does.
func (l *List) Sync(ctx context.Context) error {
	return l.inTurn(ctx, func(ctx context.Context) error {
		stored, err := l.read(ctx)
		if err != nil {
			return err
		}
		problems := []error{l.reading.Load().unreadable, l.save()}
		for _, r := range l.All() {
			if !stored.has(r) {
				problems = append(problems, l.put(ctx, r))
			}
		}
		return errors.Join(problems...)
	})
}

// Read adds what the store holds now, and writes nothing.
func (l *List) Read(ctx context.Context) error {
	return l.inTurn(ctx, func(ctx context.Context) error {
		if _, err := l.read(ctx); err != nil {
			return err
		}
		return l.reading.Load().unreadable
	})
}

// Revoke returns once the store holds the revocation. After an error it may hold it all the same.
func (l *List) Revoke(ctx context.Context, user, by string) (Revocation, error) {
	r := Revocation{User: user, ID: rand.Text(), Time: time.Now().UTC().Truncate(time.Second), By: by}
	return r, l.inTurn(ctx, func(ctx context.Context) error {
		if err := l.put(ctx, r); err != nil {
			return err
		}
		l.learn([]Revocation{r})
		_ = l.save() // The store has it, and Sync reports a copy that can't be written.
		return nil
	})
}

func (l *List) inTurn(ctx context.Context, work func(context.Context) error) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return fmt.Errorf("waiting for the store's revocations: %w", ctx.Err())
	}
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	return work(ctx)
}

func (l *List) read(ctx context.Context) (set, error) {
	next := &reading{began: time.Now(), replaced: make(chan struct{})}
	var stored []Revocation
	err := l.options.Store.Range(ctx, storage.RangeRequest{Span: storage.Prefix(l.folder())},
		func(page storage.Page) error {
			for _, item := range page.Items {
				if r, err := l.decode(item); err != nil {
					next.unreadable = err
				} else {
					stored = append(stored, r)
				}
			}
			return nil
		})
	l.learn(stored)
	if err != nil {
		return nil, fmt.Errorf("reading the revocations: %w", err)
	}
	close(l.reading.Swap(next).replaced)
	return setOf(stored), nil
}

func (l *List) learn(revocations []Revocation) {
	known := l.known.Load()
	if slices.ContainsFunc(revocations, func(r Revocation) bool { return !known.has(r) }) {
		l.known.Store(new(setOf(append(known.all(), revocations...))))
	}
}

func (l *List) save() error {
	known := l.known.Load()
	if known == l.saved {
		return nil
	}
	err := writeFile(l.options.Dir, *known)
	if err == nil {
		l.saved = known
	}
	return err
}
