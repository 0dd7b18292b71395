package faults

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/proxy"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/faults/traffic"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// standIn is a store that takes the place of the victim's.
type standIn struct {
	// storage is the setting by which a server of its own reaches it.
	storage string
	// swap puts it in place, and returns what undoes that. owner is that server, if there is one.
	swap func(owner *harness.Bulkhead) (undo func())
}

func (r *run) newStandIn() standIn {
	divert := func(address string) func(*harness.Bulkhead) func() {
		return func(*harness.Bulkhead) func() {
			r.relink(proxy.Condition{Divert: address})
			return func() { r.relink(proxy.Condition{}) }
		}
	}
	switch r.cluster.Store {
	case setups.EtcdCluster:
		etcd := harness.StartEtcd(r.T)
		return standIn{fmt.Sprintf("{config: {endpoints: [%q]}}", etcd.URL), divert(strings.TrimPrefix(etcd.URL, "http://"))}
	case setups.Postgres:
		server := postgrestest.Start(r.T)
		dsn, err := server.NewDatabase() // Each server's first database has the same name.
		r.must(err)
		address, err := url.Parse(dsn)
		r.must(err)
		own, err := url.Parse(r.cluster.DSN)
		r.must(err)
		password, _ := own.User.Password()
		_, err = server.SQL("ALTER ROLE CURRENT_USER PASSWORD '" + password + "'")
		r.must(err)
		address.User = own.User
		storage := "{use: storage-postgres, config: {dsn: " + strconv.Quote(address.String()) + "}}"
		return standIn{storage, divert(address.Host)}
	}
	return standIn{"{use: " + r.cluster.Plugin + "}", r.swapFolder}
}

func (r *run) relink(condition proxy.Condition) {
	r.victim.Link.Set(proxy.Condition{Broken: true})
	r.victim.Link.Set(condition)
}

// swapFolder is what a volume's going or coming does, together with a crash of the plugin.
func (r *run) swapFolder(owner *harness.Bulkhead) (undo func()) {
	folderOf := func(host *harness.Bulkhead) string { return filepath.Join(host.DataDir, "plugins", r.cluster.Plugin) }
	folder := folderOf(r.victim.Bulkhead)
	plugin := r.process("storage")
	r.must(plugin.Signal(syscall.SIGSTOP))
	r.must(os.Rename(folder, folder+".away"))
	if owner != nil {
		r.must(os.Rename(folderOf(owner), folder))
	}
	r.must(plugin.Kill())
	return func() {
		if owner != nil {
			r.must(os.Rename(folder, folderOf(owner)))
		}
		r.must(os.Rename(folder+".away", folder)) // This fails if an empty store has been made there.
	}
}

func loseStore(r *run) { r.swapStore(r.newStandIn(), nil) }

func offerForeignStore(r *run) {
	other := r.newStandIn()
	owner := harness.StartBulkhead(r.T, harness.Options{Set: []string{"plugins.storage=" + other.storage}})
	r.must(owner.Stop())
	contents := func() string { return r.command(owner, 0, "storage", "backup", "contents").Stdout }
	before := contents()
	r.swapStore(other, owner)
	if after := contents(); after != before {
		r.Errorf("the other cluster's store went from %q to %q", before, after)
	}
}

// swapStore shows the wrong store to the victim while it runs, and then at a start.
func (r *run) swapStore(other standIn, owner *harness.Bulkhead) {
	ebb := r.traffic.Surge(r.victim.Index, traffic.Everything)
	var undo func()
	refuse := func() {
		undo = other.swap(owner)
		ebb()
		r.awaitUnready(r.victim)
		r.wantNoCurrentRead(r.victim)
	}
	if owner == nil {
		r.disrupt([]int{r.victim.Index}, func() {
			refuse()
			undo()
		})
		ebb = func() {}
	}
	r.disrupt([]int{r.victim.Index}, func() {
		defer r.recorder.Outage(history.ClosesConnections, r.victim.Index)()
		refuse()
		r.victim.Kill() // A clean stop would wait for the requests that wait for storage.
		if refusal := r.command(r.victim.Bulkhead, 1, "serve").Stderr; !strings.Contains(refusal, "was expected") {
			r.Errorf("the start was refused with %q", refusal)
		}
		undo()
		r.must(r.victim.Start())
	})
}

func (r *run) command(host *harness.Bulkhead, exitCode int, args ...string) harness.Result {
	r.Helper()
	result, err := host.Run(args...)
	if r.must(err); result.ExitCode != exitCode {
		r.Fatalf("bulkhead %s gave %+v", args, result)
	}
	return result
}

// forgettingHistory lets watches expire, as they do when a store is adopted again.
func forgettingHistory(setups.Store) setups.Options {
	return setups.Options{Retention: time.Nanosecond}
}

// migrateUnderHosts migrates the victim's data directory while the others take writes. It then goes back
// to the source, since the checkers can't follow objects to the new revisions that a copy gives them.
func migrateUnderHosts(r *run) {
	target := filepath.Join(r.TempDir(), "sqlite.yaml")
	r.must(os.WriteFile(target, []byte("plugins: {storage: {use: storage-sqlite}}"), 0o600))
	r.disrupt(r.everyHost(), func() {
		defer r.recorder.Outage(history.ClosesConnections, r.everyHost()...)()
		r.must(r.victim.Stop())
		finish := r.createUntilRefused(r.cluster.Hosts[r.bystanders()[0]])
		r.command(r.victim.Bulkhead, 0, "storage", "migrate", "--to", target)
		for _, index := range r.bystanders() {
			host := r.cluster.Hosts[index]
			if code, err := host.ExitCode(); code != 1 || !strings.Contains(host.Log(), "stale since a migration") {
				r.Errorf("host %d did not end at the fence: %d, %v", index, code, err)
			}
			r.command(host.Bulkhead, 1, "serve")
		}
		r.wantInTarget(target, finish())
		r.command(r.victim.Bulkhead, 0, "storage", "adopt", "--unfence")
		for _, host := range r.cluster.Hosts {
			r.must(host.Start())
		}
	})
}

// createUntilRefused returns once a first ConfigMap is made. finish gives the names of all that were acknowledged.
func (r *run) createUntilRefused(host *setups.Host) (finish func() []string) {
	ctx, cancel := context.WithTimeout(r.Context(), timeout)
	configMaps := host.Client(harness.Admin).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	var names []string
	create := func() error {
		name := metav1.ObjectMeta{Name: fmt.Sprint("acknowledged-", len(names))}
		_, err := configMaps.Create(ctx, &corev1.ConfigMap{ObjectMeta: name}, metav1.CreateOptions{})
		if err == nil {
			names = append(names, name.Name)
		}
		return err
	}
	r.must(create())
	var creating sync.WaitGroup
	creating.Go(func() {
		for err := error(nil); err == nil; {
			err = create()
		}
	})
	return func() []string {
		cancel()
		creating.Wait()
		return names
	}
}

// wantInTarget serves the migration's target from another directory and port, out of the traffic's reach.
func (r *run) wantInTarget(settings string, names []string) {
	migrated := harness.StartBulkhead(r.T, harness.Options{Args: []string{"--config", settings}})
	r.must(migrated.Stop())
	const folder = "plugins/storage-sqlite"
	r.must(os.RemoveAll(filepath.Join(migrated.DataDir, folder)))
	r.must(os.Rename(filepath.Join(r.victim.DataDir, folder), filepath.Join(migrated.DataDir, folder)))
	r.command(migrated, 0, "storage", "adopt", "--key-file", filepath.Join(r.victim.DataDir, "pki", "cluster.key"))
	r.must(migrated.Start())
	migrated.CA = r.victim.CA
	configMaps := migrated.Client(harness.Admin).CoreV1().ConfigMaps(metav1.NamespaceDefault)
	var missing []error
	for _, name := range names {
		_, err := configMaps.Get(r.Context(), name, metav1.GetOptions{})
		missing = append(missing, err)
	}
	r.must(errors.Join(append(missing, migrated.Stop())...))
}
