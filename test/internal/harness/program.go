package harness

import (
	"fmt"
	"path/filepath"
	"testing"
	"time"
)

// Program is a built program that runs beside the test.
type Program struct{ process *process }

// StartProgram runs a command until it ends or the test does. Its Dir and Stdin are not used.
func StartProgram(t testing.TB, command Command) *Program {
	t.Helper()
	path, err := Executable(command.Program)
	if err != nil {
		t.Fatal(err)
	}
	started, err := startProcess(path, command.Args, command.Env, filepath.Join(t.TempDir(), "output.log"))
	if err != nil {
		t.Fatal(err)
	}
	p := &Program{started}
	adopt(t, command.Program, p)
	return p
}

// Log returns all that the program has printed.
func (p *Program) Log() string { return readLog(p.process.logPath) }

// Running reports whether the program has yet to end.
func (p *Program) Running() bool { return p.process.running() }

// Wait fails unless the program ends with status 0.
func (p *Program) Wait() error {
	select {
	case <-p.process.exited:
		return p.process.exitErr
	case <-time.After(commandTimeout):
		return fmt.Errorf("%s still runs after %s", p.process.cmd.Path, commandTimeout)
	}
}

// Close kills the program, if it runs.
func (p *Program) Close() error {
	p.process.kill()
	return nil
}
