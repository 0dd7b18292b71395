package storage_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
	"github.com/bulkhead-project/bulkhead/sdk/storage/memory"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// site is a stable socket, the processes that take turns behind it, and a client.
type site struct {
	*testing.T
	ctx      context.Context
	dir      string
	client   *storage.Client
	launches int
}

func newSite(t *testing.T) *site {
	dir, err := os.MkdirTemp("", "storage")
	must(t, err)
	t.Cleanup(func() { must(t, os.RemoveAll(dir)) })
	client, err := storage.Dial(filepath.Join(dir, "stable"))
	must(t, err)
	t.Cleanup(func() { must(t, client.Close()) })
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return &site{T: t, ctx: ctx, dir: dir, client: client}
}

// process stands in for a plugin's process. Its connections can be cut, or left unread.
type process struct {
	net.Listener
	stop    context.CancelFunc
	stopped chan struct{}
	err     error
	frozen  sync.RWMutex

	mu    sync.Mutex
	conns []net.Conn
}

type freezable struct {
	net.Conn
	frozen *sync.RWMutex
}

func (c freezable) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	c.frozen.RLock()
	defer c.frozen.RUnlock()
	return n, err
}

func (p *process) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = append(p.conns, conn)
	return freezable{conn, &p.frozen}, nil
}

func (p *process) kill() {
	_ = p.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		_ = conn.Close()
	}
}

func (p *process) drain() error {
	p.stop()
	<-p.stopped
	return p.err
}

// launch starts a process and points the stable socket at it.
func (s *site) launch(store storage.Store) *process {
	s.launches++
	path := filepath.Join(s.dir, fmt.Sprint(s.launches))
	listener, err := net.Listen("unix", path)
	must(s.T, err)
	ctx, stop := context.WithCancel(s.ctx)
	p := &process{Listener: listener, stop: stop, stopped: make(chan struct{})}
	go func() {
		defer close(p.stopped)
		p.err = storage.ServeListener(ctx, p, store)
	}()
	s.Cleanup(func() { _ = p.drain() })
	must(s.T, os.Symlink(path, path+".link"))
	must(s.T, os.Rename(path+".link", filepath.Join(s.dir, "stable")))
	return p
}

func (s *site) create(store storage.Store, key string, size int) int64 {
	s.Helper()
	outcome, err := store.Commit(s.ctx, storage.Write{Key: key, Value: make([]byte, size)})
	if err != nil || !outcome.Committed {
		s.Fatalf("creating %q: %+v, %v", key, outcome, err)
	}
	return outcome.Revision
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// intercepted runs a function before each Get and Commit.
type intercepted struct {
	storage.Store
	before func(ctx context.Context, key string) error
}

func (i intercepted) Get(ctx context.Context, key string) (storage.Item, int64, error) {
	if err := i.before(ctx, key); err != nil {
		return storage.Item{}, 0, err
	}
	return i.Store.Get(ctx, key)
}

func (i intercepted) Commit(ctx context.Context, write storage.Write) (storage.Outcome, error) {
	if err := i.before(ctx, write.Key); err != nil {
		return storage.Outcome{}, err
	}
	return i.Store.Commit(ctx, write)
}

// stalled holds calls on the key "stall" until their context ends, and hands out those contexts.
func stalled(store storage.Store) (storage.Store, <-chan context.Context) {
	arrived := make(chan context.Context, 8)
	return intercepted{store, func(ctx context.Context, key string) error {
		if key != "stall" {
			return nil
		}
		arrived <- ctx
		<-ctx.Done()
		return ctx.Err()
	}}, arrived
}

func background(call func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- call() }()
	return result
}

func (s *site) commitInBackground(ctx context.Context, key string) <-chan error {
	return background(func() error {
		_, err := s.client.Commit(ctx, storage.Write{Key: key})
		return err
	})
}

func TestCallsWaitForThePlugin(t *testing.T) {
	s := newSite(t)
	waiting := s.commitInBackground(s.ctx, "waits")

	short, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
	defer cancel()
	_, watchErr := s.client.Watch(short, storage.WatchRequest{After: 1})
	for _, err := range []error{watchErr, <-s.commitInBackground(short, "gives up"), s.client.Compact(short, 1)} {
		if !errors.Is(err, storage.ErrUnavailable) || !errors.Is(err, context.DeadlineExceeded) ||
			errors.Is(err, storage.ErrOutcomeUnknown) {
			t.Errorf("with no plugin: %v", err)
		}
	}

	s.launch(memory.New())
	must(t, <-waiting)
	if revision, err := s.client.Revision(s.ctx); revision != 2 {
		t.Fatalf("revision %d, %v; want only the commit that waited", revision, err)
	}
}

func TestCloseEndsWaitingCalls(t *testing.T) {
	s := newSite(t)
	waiting := s.commitInBackground(s.ctx, "k")
	must(t, s.client.Close())
	if err := <-waiting; !errors.Is(err, storage.ErrUnavailable) || s.ctx.Err() != nil {
		t.Fatal(err)
	}
}

func TestDeath(t *testing.T) {
	s, data := newSite(t), memory.New()
	store, arrived := stalled(data)
	first := s.launch(store)
	watcher, err := s.client.Watch(s.ctx, storage.WatchRequest{After: 1})
	must(t, err)
	commit := s.commitInBackground(s.ctx, "stall")
	read := background(func() error {
		_, _, err := s.client.Get(s.ctx, "stall")
		return err
	})
	<-arrived
	<-arrived
	first.kill()
	s.launch(data)

	must(t, <-read)
	if err := <-commit; !errors.Is(err, storage.ErrOutcomeUnknown) {
		t.Errorf("a commit in flight: %v", err)
	}
	if _, err := watcher.Next(); !errors.Is(err, storage.ErrUnavailable) {
		t.Errorf("an open watch: %v", err)
	}
	if revision := s.create(s.client, "next", 0); revision != 2 {
		t.Errorf("the next commit got revision %d: the one in doubt was repeated", revision)
	}
}

func TestRangeContinuesOnTheNextProcess(t *testing.T) {
	const count, limit = 400, 390
	ends := map[string]func(*process){"death": (*process).kill, "drain": func(p *process) { _ = p.drain() }}
	for name, end := range ends {
		t.Run(name, func(t *testing.T) {
			s, data := newSite(t), memory.New()
			for i := range count {
				s.create(data, fmt.Sprintf("%03d", i), 32<<10)
			}
			first := s.launch(data)
			var last storage.Page
			seen := 0
			must(t, s.client.Range(s.ctx, storage.RangeRequest{Limit: limit}, func(page storage.Page) error {
				if seen == 0 {
					end(first)
					s.create(data, "300 and a half", 0)
					s.launch(data)
				}
				for _, item := range page.Items {
					if want := fmt.Sprintf("%03d", seen); item.Key != want {
						return fmt.Errorf("got key %q, want %q", item.Key, want)
					}
					seen++
				}
				last = page
				return nil
			}))
			if seen != limit || last.Remaining != count-limit || last.Revision != count+1 {
				t.Fatalf("read %d items, and %d remain at revision %d", seen, last.Remaining, last.Revision)
			}
		})
	}
}

func TestDrainWaitsForCallsInFlight(t *testing.T) {
	s, data := newSite(t), memory.New()
	arrived, release := make(chan struct{}), make(chan struct{})
	old := s.launch(intercepted{data, func(_ context.Context, key string) error {
		if key == "slow" {
			close(arrived)
			<-release
		}
		return nil
	}})
	slow := s.commitInBackground(s.ctx, "slow")
	<-arrived

	var moved atomic.Bool
	s.launch(intercepted{data, func(context.Context, string) error { moved.Store(true); return nil }})
	drained := background(old.drain)
	for !moved.Load() {
		_, _, err := s.client.Get(s.ctx, "k")
		must(t, err)
	}
	close(release)
	must(t, <-slow)
	must(t, <-drained)
}

func TestReplacementsFailNothing(t *testing.T) {
	const writers, replacements = 8, 20
	s, data := newSite(t), memory.New()
	current := s.launch(data)
	watcher, err := s.client.Watch(s.ctx, storage.WatchRequest{After: 1})
	must(t, err)
	defer watcher.Close()

	next := int64(2)
	for round := range replacements {
		var results []<-chan error
		for writer := range writers {
			results = append(results, background(func() error {
				var err error
				for i := 0; i < 10 && err == nil; i++ {
					err = <-s.commitInBackground(s.ctx, fmt.Sprint(round, writer, i))
				}
				return err
			}))
		}
		// Reading on while the process drains, as a real watcher would.
		results = append(results, background(func() error {
			for end := next + writers*10; next < end; {
				batch, err := watcher.Next()
				if err != nil {
					return err
				}
				for _, event := range batch.Events {
					if event.Revision != next {
						return fmt.Errorf("got revision %d, want %d", event.Revision, next)
					}
					next++
				}
			}
			return nil
		}))
		if old := current; round%2 == 0 {
			current = s.launch(data)
			must(t, old.drain())
		} else { // an exclusive plugin stops first
			must(t, old.drain())
			current = s.launch(data)
		}
		for _, result := range results {
			must(t, <-result)
		}
	}
}

func TestContextReachesThePlugin(t *testing.T) {
	s := newSite(t)
	store, arrived := stalled(memory.New())
	s.launch(store)
	ctx, cancel := context.WithTimeout(s.ctx, 20*time.Second)
	defer cancel()
	commit := s.commitInBackground(ctx, "stall")
	remote := <-arrived
	if deadline, ok := remote.Deadline(); !ok || time.Until(deadline) > 20*time.Second {
		t.Errorf("the plugin's deadline is %v", deadline)
	}
	s.create(s.client, "not held up", 0)

	cancel()
	if err := <-commit; !errors.Is(err, storage.ErrOutcomeUnknown) || errors.Is(err, context.Canceled) {
		t.Errorf("a commit cancelled after sending: %v", err)
	}
	<-remote.Done()
	if !errors.Is(remote.Err(), context.Canceled) {
		t.Errorf("the plugin's context ended with %v", remote.Err())
	}
}

func TestFrozenPluginKeepsNoCallerPastItsDeadline(t *testing.T) {
	s, data := newSite(t), memory.New()
	p := s.launch(data)
	s.create(s.client, "first", 0)
	p.frozen.Lock()
	var unsent []string
	for i := range 12 {
		ctx, cancel := context.WithTimeout(s.ctx, 20*time.Millisecond)
		key := fmt.Sprint(i)
		_, err := s.client.Commit(ctx, storage.Write{Key: key, Value: make([]byte, 1<<20)})
		if !errors.Is(err, storage.ErrOutcomeUnknown) {
			unsent = append(unsent, key)
		}
		cancel()
	}
	p.frozen.Unlock()
	s.create(s.client, "last", 0)
	must(t, p.drain())
	if len(unsent) == 0 {
		t.Fatal("every commit was sent, though the plugin read none")
	}
	for _, key := range unsent {
		if item, _, _ := data.Get(s.ctx, key); item.Revision != 0 {
			t.Errorf("%q was applied after its commit failed for sure", key)
		}
	}
}

func TestErrorsKeepKindAndText(t *testing.T) {
	kinds := []error{
		storage.ErrCompacted, storage.ErrFutureRevision, storage.ErrTooLarge, storage.ErrFull,
		storage.ErrOutcomeUnknown, storage.ErrUnavailable, storage.ErrInvalid, storage.ErrUnsupported,
		context.Canceled, context.DeadlineExceeded,
	}
	sent := map[string]error{
		"both": errors.Join(context.Canceled, storage.ErrOutcomeUnknown), "plain": errors.New("plain"),
	}
	want := map[string]error{"both": storage.ErrOutcomeUnknown, "plain": nil}
	for _, kind := range kinds {
		sent[kind.Error()], want[kind.Error()] = kind, kind
	}
	s := newSite(t)
	s.launch(intercepted{
		memory.New(),
		func(_ context.Context, key string) error { return fmt.Errorf("detail \xff: %w", sent[key]) },
	})
	for key, wanted := range want {
		err := <-s.commitInBackground(s.ctx, key)
		if err == nil || !strings.HasPrefix(err.Error(), "detail") {
			t.Fatalf("%s: got %v", key, err)
		}
		for _, kind := range kinds {
			if errors.Is(err, kind) != errors.Is(wanted, kind) {
				t.Errorf("%s: errors.Is(%v, %v) is %t", key, err, kind, errors.Is(err, kind))
			}
		}
	}
}
