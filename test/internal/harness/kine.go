package harness

import (
	"errors"
	"net"
	"os"
	"path/filepath"
)

// LaunchKine starts kine, which stands in for etcd, on a new SQLite file with its default settings
// but one: like etcd and Bulkhead, it syncs each commit to disk. The result can't be started again.
func LaunchKine() (*Etcd, error) {
	path, err := Executable("tools/kine")
	if err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "kine-test-")
	if err != nil {
		return nil, err
	}
	kine := &Etcd{URL: "http://" + address, dir: dir}
	endpoint := "sqlite://" + filepath.Join(dir, "state.db") +
		"?_journal_mode=WAL&_busy_timeout=30000&_synchronous=FULL&_txlock=immediate&_stmt_cache_size=20&cache=shared"
	// Left on, its metrics would be served on every interface.
	kine.process, err = startProcess(path, []string{"--listen-address=" + address, "--endpoint=" + endpoint, "--metrics-bind-address=0"}, nil, kine.logPath())
	if err == nil {
		err = kine.process.await(func() error {
			connection, err := net.Dial("tcp", address)
			if err != nil {
				return err
			}
			return connection.Close()
		})
	}
	if err != nil {
		return nil, errors.Join(err, kine.Close())
	}
	return kine, nil
}
