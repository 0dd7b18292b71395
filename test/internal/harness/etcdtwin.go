package harness

import "testing"

// StartDefaultEtcd is StartEtcd for a member that advertises etcd's default peer URL, from which its
// cluster's ID is derived. So all of them have the same. With no peers, it never dials that URL.
func StartDefaultEtcd(t testing.TB) *Etcd {
	t.Helper()
	e, err := newEtcd()
	if err != nil {
		t.Fatal(err)
	}
	adopt(t, "etcd", e)
	const peer = "http://localhost:2380"
	e.flags = []string{
		"--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
		"--heartbeat-interval=10", "--election-timeout=100",
	}
	if err := e.Start(); err != nil {
		t.Fatal(err)
	}
	return e
}
