package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin/runner"
)

// child is a plugin's operating-system process. It is a runner.Runner of our own because
// go-plugin's reports an exit to nobody, forgets its cause, and kills no grandchild.
type child struct {
	executable *executable
	log        *logWriter
	command    *exec.Cmd
	socketDir  string
	stdout     *os.File

	// exited closes when the process is gone and its last words are logged.
	exited chan struct{}

	mu     sync.Mutex
	id     int // 0 until it has been spawned
	reaped bool
	killed bool
	reason error
}

// pipeGrace bounds the reading of a dead process's pipes, which one of its own children that left
// the process group may hold open.
const pipeGrace = 500 * time.Millisecond

func newChild(executable *executable, logger hclog.Logger) *child {
	return &child{executable: executable, log: newLogWriter(logger), exited: make(chan struct{})}
}

// prepare is go-plugin's RunnerFunc. The template holds the handshake's variables.
func (c *child) prepare(_ hclog.Logger, template *exec.Cmd, socketDir string) (runner.Runner, error) {
	c.socketDir = socketDir
	c.command = &exec.Cmd{
		Path:        c.executable.launchPath,
		Args:        []string{c.executable.path},
		Env:         append(environment(c.log.logger), template.Env...),
		SysProcAttr: processAttributes(),
	}
	return c, nil
}

func (c *child) Start(context.Context) error {
	spawned := make(chan error)
	go func() {
		// Linux sends the parent-death signal when the thread that forked ends, and the Go runtime
		// ends threads now and then. This one is kept for as long as the process lives.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		stderr, lifeline, err := c.spawn()
		spawned <- err
		if err == nil {
			c.attend(stderr, lifeline)
		}
	}()
	return <-spawned
}

// spawn returns the host's ends of the pipes.
func (c *child) spawn() (stderr, lifeline *os.File, err error) {
	stdout, theirStdout, stdoutErr := os.Pipe()
	stderr, theirStderr, stderrErr := os.Pipe()
	theirLifeline, lifeline, lifelineErr := os.Pipe()
	defer closeAll(theirStdout, theirStderr, theirLifeline)

	c.mu.Lock()
	defer c.mu.Unlock()
	if err = errors.Join(stdoutErr, stderrErr, lifelineErr); err == nil && c.killed {
		err = context.Canceled
	}
	if err == nil {
		c.command.Stdout, c.command.Stderr = theirStdout, theirStderr
		c.command.ExtraFiles = []*os.File{theirLifeline, c.executable.file}
		err = c.command.Start()
	}
	if err != nil {
		closeAll(stdout, stderr, lifeline)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			err = pathErr.Err // the launch path would mean nothing to an operator
		}
		return nil, nil, err
	}
	c.id, c.stdout = c.command.Process.Pid, stdout
	return stderr, lifeline, nil
}

// attend logs the process's standard error until it has exited.
func (c *child) attend(stderr, lifeline *os.File) {
	var logging sync.WaitGroup
	logging.Go(func() {
		_, _ = io.Copy(c.log, stderr)
		c.log.flush()
	})
	_ = c.command.Wait() // cause reads the outcome from ProcessState

	c.mu.Lock()
	_ = syscall.Kill(-c.id, syscall.SIGKILL) // whatever it left in its group
	c.reaped = true
	c.mu.Unlock()

	_ = stderr.SetReadDeadline(time.Now().Add(pipeGrace))
	_ = c.stdout.SetReadDeadline(time.Now().Add(pipeGrace))
	logging.Wait()
	closeAll(stderr, lifeline)
	close(c.exited)
}

// kill does not wait. A reason, if given, becomes the cause of the exit.
func (c *child) kill(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.killed || c.reaped {
		return
	}
	c.killed, c.reason = true, reason
	if c.id != 0 {
		_ = syscall.Kill(-c.id, syscall.SIGKILL)
		_ = c.command.Process.Kill() // in case it has left its group
	}
}

// cause says why the process ended, once exited has closed.
func (c *child) cause() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.reason != nil {
		return c.reason
	}
	if words := c.log.lastWords(); words != "" && c.command.ProcessState != nil && c.command.ProcessState.Exited() {
		return fmt.Errorf("the process ended (%s): %s", c.command.ProcessState, words)
	}
	return fmt.Errorf("the process ended (%s)", c.command.ProcessState)
}

func (c *child) gone() bool {
	select {
	case <-c.exited:
		return true
	default:
		return false
	}
}

func (c *child) pid() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.id
}

// cleanUp follows go-plugin's Kill, which skips a process that could not be spawned.
func (c *child) cleanUp() {
	if c.pid() != 0 {
		<-c.exited
		closeAll(c.stdout)
	}
	if c.socketDir != "" {
		_ = os.RemoveAll(c.socketDir)
	}
}

func (c *child) Wait(context.Context) error {
	<-c.exited
	return nil
}

func (c *child) Kill(context.Context) error {
	c.kill(nil)
	return nil
}

func (c *child) ID() string {
	if pid := c.pid(); pid != 0 {
		return strconv.Itoa(pid)
	}
	return ""
}

func (c *child) Name() string          { return c.executable.path }
func (c *child) Stdout() io.ReadCloser { return c.stdout }

// Stderr gives go-plugin nothing, since attend reads the real one.
func (*child) Stderr() io.ReadCloser           { return io.NopCloser(strings.NewReader("")) }
func (*child) Diagnose(context.Context) string { return "" }

func (*child) PluginToHost(network, address string) (string, string, error) {
	return network, address, nil
}

func (*child) HostToPlugin(network, address string) (string, string, error) {
	return network, address, nil
}

// closeAll closes files that hold no unwritten data. Any of them may be nil.
func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close()
	}
}
