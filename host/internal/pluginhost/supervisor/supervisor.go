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

	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/tasks"
)

// StorageName is the slot whose socket every plugin is told, and the contract that it must serve.
const StorageName = "storage"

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
	// Contracts must all be served by the plugin. The storage slot needs "storage" in any case.
	Contracts []string
	// Worker says that nothing will call the plugin, so that one which serves a contract is refused.
	Worker bool
	// DataDir is the plugin's own folder. Start makes it if it is missing.
	DataDir string
	// APIUser and APIToken are the plugin's identity on the API socket.
	APIUser  string
	APIToken string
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
	// DataGone, if set, is given an ErrDataGone when storage will not be restarted. It must not block.
	DataGone   func(error)
	HostCAFile string
}

// timing holds the supervisor's timeouts.
type timing struct {
	launch, start, drain, stop, exit time.Duration
	// handOver bounds the drain of a process that is replaced, and the start of its successor.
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
	handOver: 20 * time.Second, query: 2 * time.Second,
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
	replacing sync.Mutex

	mu    sync.Mutex
	slots []*slot // in the order of the calls to Start
}

// Open makes the private directory that holds the sockets. Stop removes it.
func Open(options Options) (*Supervisor, error) {
	if options.Logger == nil {
		options.Logger = hclog.NewNullLogger()
	}
	if options.Tasks == nil {
		options.Tasks = tasks.New(tasks.Options{Logger: options.Logger})
	}
	sockets, err := openSocketDir()
	if err != nil {
		return nil, fmt.Errorf("cannot make a directory for the plugins' sockets (set TMPDIR to a writable one): %w", err)
	}
	s := &Supervisor{options: options, timing: defaultTiming, sockets: sockets}
	s.stopping, s.beginStop = context.WithCancel(context.Background())
	return s, nil
}

// Socket returns the path that leads to whichever process is in charge of a slot. It can be dialled
// before the plugin has started.
func (s *Supervisor) Socket(name string) string { return s.sockets.pluginSocket(name) }

// APISocket returns the path where plugins expect the host to serve the API, in plain HTTP.
func (s *Supervisor) APISocket() string { return s.sockets.apiSocket() }

// Start returns once the plugin serves at its Socket, and from then on restarts it whenever it
// ends or freezes. ctx bounds the first start alone. After an error no process is left.
func (s *Supervisor) Start(ctx context.Context, spec Spec) error {
	return s.whileOpen(ctx, spec, func(ctx context.Context, release *release) error {
		slot := newSlot(s, release)
		if err := s.add(slot); err != nil {
			release.close()
			return err
		}
		if err := slot.open(ctx); err != nil {
			s.remove(slot)
			release.close()
			return err
		}
		return nil
	})
}

// Check launches a plugin only to ask whether it accepts the Spec. It touches no data, so it is
// safe beside a running server.
func (s *Supervisor) Check(ctx context.Context, spec Spec) error {
	_, err := s.DescribeStore(ctx, spec)
	return err
}

// whileOpen hands a new release to work that Stop cancels and waits for, and names the plugin in
// its error.
func (s *Supervisor) whileOpen(ctx context.Context, spec Spec, work func(context.Context, *release) error) error {
	return spec.blame(s.unlessStopping(ctx, func(ctx context.Context) error {
		release, err := openRelease(spec, s.options.PluginDir, s.sockets.path)
		if err != nil {
			return err
		}
		return work(ctx, release)
	}))
}

// unlessStopping does work that Stop cancels and waits for.
func (s *Supervisor) unlessStopping(ctx context.Context, work func(context.Context) error) error {
	s.mu.Lock()
	if s.stopping.Err() != nil {
		s.mu.Unlock()
		return errors.New("the server is stopping")
	}
	s.launching.Add(1)
	s.mu.Unlock()
	defer s.launching.Done()

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.stopping, cancel)()
	return work(ctx)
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
		if slot.release.Worker {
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
