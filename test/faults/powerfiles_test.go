package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/bulkhead-project/bulkhead/test/faults/disk"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	// sampledCuts is how many of a first start's moments are tried without -all.
	sampledCuts = 3
	// setUpSyncs of a file cover the making of a database. Later ones are ordinary commits.
	setUpSyncs = 4
)

// machine is one server without traffic, on a disk that holds all its files.
type machine struct {
	*testing.T
	*harness.Bulkhead
	disk *disk.Disk
}

// boot returns once the server has acknowledged its first write, the ConfigMap "first".
func boot(t *testing.T, setup setups.Setup, d *disk.Disk) machine {
	m := machine{T: t, disk: d, Bulkhead: harness.StartBulkhead(t, harness.Options{
		DataDir: setups.DataDirOn(d), Set: []string{"plugins.storage.use=" + setup.Plugin},
	})}
	m.must(m.write("first", 0))
	return m
}

func (m machine) must(err error) {
	m.Helper()
	if err != nil {
		m.Fatal(err)
	}
}

// configMaps goes by admin.kubeconfig as it is now.
func (m machine) configMaps() typedcorev1.ConfigMapInterface {
	config, err := m.AdminConfig()
	m.must(err)
	return kubernetes.NewForConfigOrDie(config).CoreV1().ConfigMaps(metav1.NamespaceDefault)
}

func (m machine) write(name string, size int) error {
	ctx, cancel := context.WithTimeout(m.Context(), timeout)
	defer cancel()
	_, err := m.configMaps().Create(ctx, &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"padding": strings.Repeat("x", size)},
	}, metav1.CreateOptions{})
	return err
}

func (m machine) startAndFind(name string) error {
	if err := m.Start(); err != nil {
		return err
	}
	_, err := m.configMaps().Get(m.Context(), name, metav1.GetOptions{})
	return err
}

func (m machine) command(args ...string) {
	m.Helper()
	result, err := m.Bulkhead.Run(args...)
	if err != nil || result.ExitCode != 0 {
		m.Fatalf("%v gave %+v, %v", args, result, err)
	}
}

// ownFiles reads every file but the store's and the lock.
func (m machine) ownFiles() map[string][]byte {
	files := map[string][]byte{}
	m.must(fs.WalkDir(os.DirFS(m.disk.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains(path, "/storage-") && entry.Name() != "lock" {
			files[path], err = os.ReadFile(filepath.Join(m.disk.Dir, path))
		}
		return err
	}))
	return files
}

// lostFiles names each of the host's own files that a cut would take or change now.
func (m machine) lostFiles() (err error) {
	for _, loss := range disk.Losses {
		image := m.disk.Image(loss)
		for path, content := range m.ownFiles() {
			if entry, kept := image[path]; !kept {
				err = errors.Join(err, fmt.Errorf("%s would be gone", path))
			} else if !bytes.Equal(entry.Bytes(), content) {
				err = errors.Join(err, fmt.Errorf("%s would be damaged", path))
			}
		}
	}
	return err
}

// cutFirstStart goes back to each moment of a first start, and has a server start on what a cut would
// have left then. From the first write on, nothing may be lost.
func cutFirstStart(t *testing.T, setup setups.Setup, seed uint64) {
	d := disk.Mount(t)
	stop := d.Record(setUpSyncs)
	m := boot(t, setup, d)
	images := stop()
	m.must(m.lostFiles())
	m.Kill()
	m.must(d.Cut(disk.Everything))
	m.must(m.startAndFind("first"))

	if !*all {
		rand.New(rand.NewPCG(seed, 0)).Shuffle(len(images), func(i, j int) { images[i], images[j] = images[j], images[i] })
		images = images[:sampledCuts]
	}
	for _, image := range images {
		m.Kill()
		m.must(d.Load(image))
		if err := m.Start(); err != nil {
			t.Errorf("%v\nThe cut had left:\n%s", err, image)
		} else if err := m.write("second", 0); err != nil {
			t.Errorf("a write failed: %v\nThe cut had left:\n%s", err, image)
		}
	}
	t.Logf("started after %d different cuts", len(images))
}

// cutAfterCommands cuts the power as soon as a backup, a restore or a migration has reported success.
func cutAfterCommands(t *testing.T, setup setups.Setup, _ uint64) {
	m := boot(t, setup, disk.Mount(t))
	cut := func() {
		t.Helper()
		m.must(m.lostFiles())
		m.Kill()
		m.must(m.disk.Cut(disk.Everything))
	}
	backup := filepath.Join(m.disk.Dir, "backup")
	m.command("storage", "backup", backup)
	cut()

	m.DataDir = filepath.Join(m.disk.Dir, "restored", "data")
	m.command("storage", "restore", backup)
	cut()
	m.must(m.startAndFind("first"))
	m.must(m.Stop())

	other := map[string]string{"storage-etcd": "storage-sqlite", "storage-sqlite": "storage-etcd"}[setup.Plugin]
	target := filepath.Join(t.TempDir(), "target.yaml")
	m.must(os.WriteFile(target, []byte("plugins: {storage: {use: "+other+"}}\n"), 0o600))
	m.command("storage", "migrate", "--to", target)
	cut()
	m.Options.Set = []string{"plugins.storage.use=" + other}
	m.must(m.startAndFind("first"))
}

// These make the embedded etcd take a snapshot and start several logs, and SQLite fold its log in.
const (
	smallWrites, largeWrites = 2100, 30
	largeBytes               = 700 << 10
)

// cutAgedStore cuts the power around each change in a store's files, as it grows and is compacted.
func cutAgedStore(t *testing.T, setup setups.Setup, _ uint64) {
	m := boot(t, setup, disk.Mount(t))
	stop := m.disk.Record(0)
	m.command("storage", "compact")
	client := m.configMaps()
	for i := range smallWrites {
		patch := fmt.Appendf(nil, `{"data":{"count":"%d"}}`, i)
		_, err := client.Patch(t.Context(), "first", "application/merge-patch+json", patch, metav1.PatchOptions{})
		m.must(err)
	}
	for i := range largeWrites {
		m.must(m.write(fmt.Sprint("large-", i), largeBytes))
	}
	m.command("storage", "compact")
	m.must(m.write("last", 0))
	images := stop()
	m.Kill()
	m.must(m.disk.Cut(disk.Everything))
	m.must(m.startAndFind("last"))
	for _, image := range images {
		m.Kill()
		m.must(m.disk.Load(image))
		if err := m.startAndFind("first"); err != nil {
			t.Errorf("%v\nThe cut had left:\n%s", err, image)
		}
	}
	t.Logf("started after %d different cuts", len(images))
}

// skipFileSyncs shows that the check of the host's own files can fail, for want of either sort of sync.
func skipFileSyncs(t *testing.T, setup setups.Setup, _ uint64) {
	for outcome, ignored := range map[string]func(string) bool{
		"damaged": func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }, // as yet unnamed
		"gone":    func(path string) bool { return path == "" || path == "srv/data" },
	} {
		d := disk.Mount(t)
		d.IgnoreSyncs(ignored)
		m := boot(t, setup, d)
		m.command("storage", "backup", filepath.Join(d.Dir, "backup"))
		for _, file := range []string{"bulkhead.json", "admin.kubeconfig", "pki/ca.key", "backup"} {
			m.must(wantError(m.lostFiles(), file+" would be "+outcome))
		}
		m.Kill()
	}
}

func wantError(got error, text string) error {
	if got == nil || !strings.Contains(got.Error(), text) {
		return fmt.Errorf("want the error %q, got %q", text, fmt.Sprint(got))
	}
	return nil
}
