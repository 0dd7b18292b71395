package harness

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Alive reports whether the process runs. One that has ended but was not yet reaped does not.
// It reads Linux's /proc.
func Alive(pid int) bool {
	_, alive := parentOf(pid)
	return alive
}

func parentOf(pid int) (parent int, alive bool) {
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if err != nil {
		return 0, false
	}
	// State and parent follow the program's name, which is in brackets and may hold any character.
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	if len(fields) < 2 || fields[0] == "Z" || fields[0] == "X" {
		return 0, false
	}
	parent, err = strconv.Atoi(fields[1])
	return parent, err == nil
}

// childrenOf maps the program name of each live child to its pid.
func childrenOf(pid int) (map[string]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, err
	}
	children := map[string]int{}
	for _, entry := range entries {
		child, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		if parent, alive := parentOf(child); !alive || parent != pid {
			continue
		}
		commandLine, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", child))
		if err != nil || len(commandLine) == 0 {
			continue // it ended just now
		}
		program, _, _ := strings.Cut(string(commandLine), "\x00")
		children[filepath.Base(program)] = child
	}
	return children, nil
}
