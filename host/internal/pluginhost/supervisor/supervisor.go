// Package supervisor launches plugins, keeps them running and stops them.
//
// A slot is a key under `plugins`. It holds a release, which is a Spec with the executable that was
// accepted for it, and at most one process in charge. A process goes through launch, start and
// retire, and is put in charge between the last two by pointing the slot's socket at it. First
// starts, restarts, replacements and checks are all made of those steps.
package supervisor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/errgroup"

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// Spec says what to run in a slot.
type Spec struct {
	// Name is the key under `plugins`.
	Name string
	// Use chooses the executable, bulkhead-<Use>.
	Use string
	// SHA256, if set, is the executable's checksum in hex.
	SHA256 string
	// Config is a JSON object, or empty for the plugin's defaults.
	Config json.RawMessage
	// Contracts must all be served by the plugin. With none it is a worker, and must serve none.
	Contracts []string
	// DataDir is the plugin's own folder. Start makes it if it is missing.
	DataDir string
}

func (s Spec) isWorker() bool { return len(s.Contracts) == 0 }

// Set is all the plugins that should run.
type Set struct {
	// PluginDir is searched ahead of the folder of the host's executable.
	PluginDir string
	// Specs has storage first.
	Specs []Spec
}

// Options configure a Supervisor.
type Options struct {
	// PluginDir, if set, is searched ahead of the folder of the host's executable.
	PluginDir string
	Logger    hclog.Logger
	// Tasks is given the plugins' hooks and loops, named "<slot>/<name>". Check needs none.
	Tasks *tasks.Runner
	// HostID, HostAddress (HOST:PORT), HostCAFile and StoragePrefix are passed on to plugins.
	StoragePrefix string
	HostID        string
	HostAddress   string
	HostCAFile    string
	// Resources is the table of stored resources, which plugins are told too.
	Resources []*bulkheadv1.Resource
	// Identify, if set, returns who a plugin is on the API socket, and its bearer token.
	Identify func(plugin string) (user, token string)
	// UsesView, if set, chooses the plugins that reach storage through ListenView.
	UsesView func(plugin string) bool
	// VetPlace, if set, may refuse a storage process by what it describes, before that makes an empty store.
	VetPlace func(Store) error
	// BeforeWork, if set, precedes each run of a plugin's hooks and loops, and its error fails the run.
	BeforeWork func(ctx context.Context, slot string) error
	// DataGone, if set, is given an ErrDataGone when storage will not be restarted. It must not block.
	DataGone func(error)
	// Unsafe, if set, is told when someone else may have put sockets in the plugins' place. It must not block.
	Unsafe func(error)
	// VetStore, if set, may refuse a storage process that has been restarted, or that a reload brings.
	// The reload then fails. A restart is tried again, unless the error is an ErrDataGone.
	VetStore func(context.Context, Candidate) error
}

// timing holds the supervisor's timeouts.
type timing struct {
	launch, vet, drain, stop, exit time.Duration
	// start bounds the time for which a start makes no progress. One that has lasted for slow is logged.
	start, slow time.Duration
	// handOver bounds the drain of a process that is replaced, and a stall in its successor's start.
	// Requests may be waiting for both, so twice this is well within their usual deadline.
	handOver time.Duration
	// query bounds a call for details or metrics.
	query time.Duration
	// A process is frozen when a ping has gone unanswered for frozenBeats beats.
	beat        time.Duration
	frozenBeats int
	// The first restart is immediate. Later ones wait from firstBackoff up to lastBackoff, until a
	// process has lasted for stable. One found frozen always has, so it is replaced without a wait.
	firstBackoff, lastBackoff, stable time.Duration
}

var defaultTiming = timing{
	launch: 15 * time.Second, start: time.Minute, drain: 5 * time.Second, stop: 10 * time.Second, exit: time.Second,
	slow: 10 * time.Second, vet: time.Minute, handOver: 20 * time.Second, query: 2 * time.Second,
	beat: time.Second, frozenBeats: 7,
	firstBackoff: 50 * time.Millisecond, lastBackoff: 5 * time.Second, stable: 5 * time.Second,
}

// Supervisor runs the plugins of one host. It is safe for concurrent use.
type Supervisor struct {
	options Options
	timing  timing
	sockets *socketDir

	// stopping ends when Stop is called, which cuts short the starts and checks in progress.
	stopping  context.Context
	beginStop context.CancelFunc
	launching sync.WaitGroup
	stopOnce  sync.Once

	mu      sync.Mutex
	slots   []*slot // in the order of the calls to Start
	handles map[string]*pluginhost.Handle
	// repairFailed is of the latest repair of the sockets. disrepair is set once two in a row have.
	repairFailed bool
	disrepair    error
}

// Open makes the private directory that holds the sockets. Stop removes it.
func Open(options Options) (*Supervisor, error) {
	if options.Tasks == nil {
		options.Tasks = tasks.New(options.Logger)
	}
	sockets, err := openSocketDir(options.Logger)
	if err != nil {
		const advice = "set TMPDIR to a writable one"
		return nil, fmt.Errorf("cannot make a directory for the plugins' sockets (%s): %w", advice, err)
	}
	s := &Supervisor{
		options: options, timing: defaultTiming, sockets: sockets, handles: map[string]*pluginhost.Handle{},
	}
	s.stopping, s.beginStop = context.WithCancel(context.Background())
	sockets.keepInRepair(s.noteRepair)
	return s, nil
}

// Handle returns the same handle for a name each time, whether or not such a plugin runs.
func (s *Supervisor) Handle(name string) *pluginhost.Handle {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.handles[name] == nil {
		s.handles[name] = &pluginhost.Handle{Socket: s.sockets.pluginSocket(name)}
	}
	return s.handles[name]
}

// APISocket returns the path where plugins expect the host to serve the API, in plain HTTP.
func (s *Supervisor) APISocket() string { return s.sockets.apiSocket() }

// Start returns once the plugin serves at its handle's socket, and from then on restarts it whenever it
// ends or freezes. ctx bounds the first start alone. After an error no process is left.
func (s *Supervisor) Start(ctx context.Context, spec Spec) error {
	return s.whileOpen(ctx, spec, func(ctx context.Context, release *release) error {
		slot := newSlot(s, release)
		if err := s.add(slot); err != nil {
			release.close()
			return err
		}
		slot.handle.SetEnabled(true)
		if err := slot.open(ctx); err != nil {
			slot.handle.SetEnabled(false)
			s.remove(slot)
			release.close()
			return err
		}
		return nil
	})
}

// StartSet starts storage, which the others may need in order to start, and then all of those at
// once. In between, vet may refuse the store, before anything has written to it. This goes on in the
// background, and wait gives the outcome.
func (s *Supervisor) StartSet(ctx context.Context, set Set, vet func(Store) error) (wait func() error) {
	var background errgroup.Group
	background.Go(func() error { return s.startSet(ctx, set, vet) })
	return background.Wait
}

func (s *Supervisor) startSet(ctx context.Context, set Set, vet func(Store) error) error {
	// Vetting may found a cluster in the store, which a start that is bound to fail should not do.
	for _, spec := range set.Specs {
		if _, err := spec.locate(s.options.PluginDir); err != nil {
			return spec.blame(err)
		}
	}
	if err := s.Start(ctx, set.Specs[0]); err != nil {
		return err
	}
	if err := s.checkStore(set.Specs[0].Name, func() error { return vet(s.Store()) }); err != nil {
		return err
	}
	others, ctx := errgroup.WithContext(ctx)
	for _, spec := range set.Specs[1:] {
		others.Go(func() error { return s.Start(ctx, spec) })
	}
	return others.Wait()
}

// whileOpen hands a new release to work that Stop cancels and waits for, and names the plugin in
// its error.
func (s *Supervisor) whileOpen(ctx context.Context, spec Spec, work func(context.Context, *release) error) error {
	ctx, done, err := s.holdOpen(ctx)
	if err != nil {
		return spec.blame(err)
	}
	defer done()
	release, err := openRelease(spec, s.options.PluginDir, s.sockets)
	if err != nil {
		return spec.blame(err)
	}
	return spec.blame(work(ctx, release))
}

// holdOpen returns a context that Stop cancels. Stop then waits until done has been called.
func (s *Supervisor) holdOpen(ctx context.Context) (_ context.Context, done func(), _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return nil, nil, errors.New("the server is stopping")
	}
	s.launching.Add(1)
	ctx, cancel := context.WithCancel(ctx)
	disarm := context.AfterFunc(s.stopping, cancel)
	return ctx, func() {
		disarm()
		cancel()
		s.launching.Done()
	}, nil
}

func (s Spec) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("plugin %q (use: %s): %w", s.Name, s.Use, err)
}

// StopWorkers is the first part of Stop, for the plugins that nothing calls. Stop must follow it.
func (s *Supervisor) StopWorkers(ctx context.Context) {
	s.endLaunches()
	for _, slot := range slices.Backward(s.allSlots()) {
		if slot.release.isWorker() {
			slot.close(ctx)
			s.remove(slot)
		}
	}
}

func (s *Supervisor) endLaunches() {
	s.mu.Lock()
	s.beginStop()
	s.mu.Unlock()
	s.launching.Wait()
}

// Stop drains and stops the plugins, the last started first, and removes the sockets. Each step is
// bounded, and once ctx has ended the rest are killed. No process is left when it returns.
func (s *Supervisor) Stop(ctx context.Context) {
	s.stopOnce.Do(func() {
		s.endLaunches()
		for _, slot := range slices.Backward(s.allSlots()) {
			slot.close(ctx)
		}
		if err := s.sockets.close(); err != nil {
			s.options.Logger.Warn("could not remove the plugins' sockets", "error", err)
		}
	})
}

func (s *Supervisor) add(added *slot) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.slots, func(other *slot) bool { return other.name == added.name }) {
		return errors.New("it is already running")
	}
	s.slots = append(s.slots, added)
	return nil
}

func (s *Supervisor) remove(removed *slot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.slots = slices.DeleteFunc(s.slots, func(other *slot) bool { return other == removed })
}

func (s *Supervisor) allSlots() []*slot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.slots)
}
