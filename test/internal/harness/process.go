package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout   = 2 * time.Minute
	stopTimeout    = 30 * time.Second
	commandTimeout = 2 * time.Minute
	pollInterval   = 5 * time.Millisecond
	shownLogLines  = 60
)

// process is one run of a program. It writes to a file rather than a pipe, so that waiting for it
// does not also wait for its own children.
type process struct {
	cmd     *exec.Cmd
	logPath string
	exited  chan struct{}
	exitErr error // set before exited is closed
}

func startProcess(path string, args, env []string, logPath string) (*process, error) {
	log, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()

	p := &process{cmd: exec.Command(path, args...), logPath: logPath, exited: make(chan struct{})}
	p.cmd.Dir = filepath.Dir(logPath)
	p.cmd.Env = environment(env)
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.SysProcAttr = dieWithParent()

	started := make(chan error)
	go func() {
		// The kernel kills the child when the thread that started it ends, so that thread is kept.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.exitErr = p.cmd.Wait()
			close(p.exited)
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// await polls until ready succeeds. If the process exits or never gets there, it is ended and the
// error carries its log.
func (p *process) await(ready func() error) error {
	name := filepath.Base(p.cmd.Path)
	deadline := time.After(startTimeout)
	for {
		err := ready()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s exited before it was ready (%s):\n%s", name, p.cmd.ProcessState, tail(readLog(p.logPath)))
		case <-deadline:
			p.kill()
			return fmt.Errorf("%s was not ready after %s: %w\n%s", name, startTimeout, err, tail(readLog(p.logPath)))
		case <-time.After(pollInterval):
		}
	}
}

func (p *process) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended already
	<-p.exited
}

// stop sends SIGTERM and returns how the process ended.
func (p *process) stop() error {
	_ = p.cmd.Process.Signal(syscall.SIGTERM) // fails only if it has ended already
	select {
	case <-p.exited:
		return p.exitErr
	case <-time.After(stopTimeout):
		p.kill()
		return fmt.Errorf("%s still ran %s after SIGTERM", filepath.Base(p.cmd.Path), stopTimeout)
	}
}

// Command is one run of a built program that ends by itself.
type Command struct {
	Program string // relative to bin, as for Executable
	Args    []string
	Env     []string // KEY=VALUE, added to this process's environment
	Dir     string
	Stdin   string
}

// Result is how a Command ended.
type Result struct {
	Stdout, Stderr string
	ExitCode       int
}

// Run waits for the command. A non-zero exit is a Result; an error means that it could not run or hung.
func (c Command) Run() (Result, error) {
	path, err := Executable(c.Program)
	if err != nil {
		return Result{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), commandTimeout)
	defer cancel()

	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, path, c.Args...)
	cmd.Dir, cmd.Env = c.Dir, environment(c.Env)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(c.Stdin), &stdout, &stderr
	cmd.SysProcAttr = dieWithParent()
	cmd.WaitDelay = stopTimeout

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	var exit *exec.ExitError
	if ctx.Err() != nil || (err != nil && !errors.As(err, &exit)) {
		return Result{}, fmt.Errorf("run %s %s: %w\n%s", c.Program, strings.Join(c.Args, " "), errors.Join(ctx.Err(), err), tail(stderr.String()))
	}
	return Result{Stdout: stdout.String(), Stderr: stderr.String(), ExitCode: cmd.ProcessState.ExitCode()}, nil
}

// environment leaves out the variables by which a developer's shell would steer the programs.
func environment(extra []string) []string {
	var env []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "BULKHEAD_") && !strings.HasPrefix(entry, "ETCD_") && !strings.HasPrefix(entry, "KUBE") {
			env = append(env, entry)
		}
	}
	return append(env, extra...)
}

func readLog(path string) string {
	log, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	return string(log)
}

func tail(log string) string {
	lines := strings.Split(strings.TrimRight(log, "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-shownLogLines):], "\n")
}
