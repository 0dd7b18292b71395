package harness

import (
	"cmp"
	"errors"
	"net"
	"os"
	"path/filepath"
	"testing"

	"k8s.io/client-go/util/keyutil"
)

// ReferenceOptions say how a reference server differs from the default one.
type ReferenceOptions struct {
	Etcd *Etcd    // if nil, the server gets an etcd of its own
	Args []string // further flags of kube-apiserver
	Env  []string // KEY=VALUE
	// Program, if set, is the path of another program with the same command line.
	Program string
}

// Reference is the real kube-apiserver, with RBAC and the same users as Bulkhead.
type Reference struct {
	Endpoint
	Etcd *Etcd

	dir      string
	ownsEtcd bool
	process  *process
}

// StartReference runs a ready kube-apiserver until the test ends.
func StartReference(t testing.TB, options ReferenceOptions) *Reference {
	t.Helper()
	r, err := LaunchReference(options)
	if err != nil {
		t.Fatal(err)
	}
	adopt(t, "kube-apiserver", r)
	return r
}

// LaunchReference starts kube-apiserver and waits until it is ready.
func LaunchReference(options ReferenceOptions) (*Reference, error) {
	dir, err := os.MkdirTemp("", "reference-test-")
	if err != nil {
		return nil, err
	}
	r := &Reference{Etcd: options.Etcd, dir: dir, ownsEtcd: options.Etcd == nil}
	if err := r.start(options); err != nil {
		return nil, errors.Join(err, r.Close())
	}
	return r, nil
}

func (r *Reference) start(options ReferenceOptions) error {
	path, err := Executable("tools/kube-apiserver")
	if err != nil {
		return err
	}
	if r.ownsEtcd {
		if r.Etcd, err = LaunchEtcd(); err != nil {
			return err
		}
	}
	flags, err := r.prepare()
	if err != nil {
		return err
	}
	if r.process, err = startProcess(cmp.Or(options.Program, path), append(flags, options.Args...), options.Env, r.logPath()); err != nil {
		return err
	}
	return r.process.await(r.ready)
}

// prepare writes the server's files, picks its port and returns its flags.
func (r *Reference) prepare() ([]string, error) {
	tokenFile, err := writeTokenFile(r.dir)
	if err != nil {
		return nil, err
	}
	keyFile := filepath.Join(r.dir, "service-accounts.key")
	if _, _, err := keyutil.LoadOrGenerateKeyFile(keyFile); err != nil {
		return nil, err
	}
	address, err := FreeAddress()
	if err != nil {
		return nil, err
	}
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	r.URL = "https://" + address
	return []string{
		"--etcd-servers=" + r.Etcd.URL,
		"--bind-address=" + host,
		"--secure-port=" + port,
		"--advertise-address=" + host,
		"--endpoint-reconciler-type=none", // Endpoints may not hold a loopback address
		"--cert-dir=" + r.dir,
		"--token-auth-file=" + tokenFile,
		"--authorization-mode=RBAC",
		"--allow-privileged=true",
		"--service-cluster-ip-range=10.96.0.0/16",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + keyFile,
		"--service-account-signing-key-file=" + keyFile,
	}, nil
}

func (r *Reference) ready() (err error) {
	if r.CA, err = os.ReadFile(filepath.Join(r.dir, "apiserver.crt")); err != nil {
		return err
	}
	return probeAPI(r.Config(Admin), "/readyz")
}

// PID returns kube-apiserver's process id.
func (r *Reference) PID() int { return r.process.cmd.Process.Pid }

// Stop ends the server with SIGTERM. It fails unless the server exits with status 0.
func (r *Reference) Stop() error { return r.process.stop() }

// Log returns all that kube-apiserver has printed.
func (r *Reference) Log() string { return readLog(r.logPath()) }

func (r *Reference) logPath() string { return filepath.Join(r.dir, "kube-apiserver.log") }

// Close kills the server, and its etcd unless that was passed in, and deletes their files.
func (r *Reference) Close() error {
	if r.process != nil {
		r.process.kill()
	}
	var err error
	if r.ownsEtcd && r.Etcd != nil {
		err = r.Etcd.Close()
	}
	return errors.Join(err, os.RemoveAll(r.dir))
}
