// Bulkhead is a Kubernetes API server whose storage and other parts run as separate processes.
package main

import (
	"os"

	"github.com/bulkhead-project/bulkhead/host/internal/cli"
)

func main() {
	process := cli.Process{Environment: os.Environ(), Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	os.Exit(cli.RunAs(os.Args[0], os.Args[1:], process))
}
