package continuity

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

func hosted(t testing.TB) plugin.Env {
	return plugin.Env{
		Logger: hclog.NewNullLogger(), DataDir: t.TempDir(), Host: plugin.Host{ID: "host"},
		StorageSocket: filepath.Join(t.TempDir(), "storage.sock"),
	}
}

func start(t testing.TB, env plugin.Env, store string) *Witness {
	w := New(env)
	t.Cleanup(w.Close)
	w.Recall(store)
	return w
}

func expect(t *testing.T, w *Witness, want Point) {
	t.Helper()
	if got := w.Point(); !reflect.DeepEqual(got, want) {
		t.Fatalf("the point is %+v, want %+v", got, want)
	}
}

func TestTheNewestPointOutlastsTheProcess(t *testing.T) {
	env := hosted(t)
	w := start(t, env, "a")
	w.Note(5, []byte("a proof that is longer than the next"))
	w.Note(9, nil)
	w.Note(7, []byte("seven"))
	w.Note(6, []byte("late"))
	want := Point{Shown: 9, Proved: 7, Proof: []byte("seven")}
	expect(t, start(t, env, "a"), want)

	other := start(t, env, "b")
	expect(t, other, Point{})
	other.Note(100, nil)
	other.Recall("a")
	expect(t, other, want)

	folderPutBack, hostRestarted, command := env, env, env
	folderPutBack.DataDir = t.TempDir()
	expect(t, start(t, folderPutBack, "a"), want)
	hostRestarted.StorageSocket = filepath.Join(t.TempDir(), "storage.sock")
	expect(t, start(t, hostRestarted, "a"), want)
	command.Host.ID = ""
	expect(t, start(t, command, "a"), Point{})
}

func TestARewindIsToldAndRemembered(t *testing.T) {
	var log bytes.Buffer
	env, metrics := hosted(t), prometheus.NewRegistry()
	watched := env
	watched.Logger, watched.Metrics = hclog.New(&hclog.LoggerOptions{Output: &log}), metrics
	w := start(t, watched, "a")
	w.Note(9, []byte("nine"))
	w.Rewound(4, 1000, "the evidence")
	w.Note(10, []byte("of the lost history"))
	expect(t, start(t, env, "a"), Point{Shown: 1000, Floor: 1000})
	families, err := metrics.Gather()
	if err != nil || families[0].GetMetric()[0].GetCounter().GetValue() != 1 {
		t.Errorf("the metrics are %v, %v", families, err)
	}
	if !strings.Contains(log.String(), "gone back in time") || !strings.Contains(log.String(), "the evidence") {
		t.Errorf("the log is %q", log.String())
	}
}

func TestOnlyAWholeRecordIsBelieved(t *testing.T) {
	line := encode(Point{Shown: 12345})
	if point, err := decode(line); err != nil || point.Shown != 12345 {
		t.Fatalf("%q gave %+v, %v", line, point, err)
	}
	for _, damaged := range [][]byte{line[:len(line)-3], bytes.Replace(line, []byte("12345"), []byte("92345"), 1)} {
		env := hosted(t)
		if err := os.WriteFile(newFile(env.DataDir, "a", env.Logger).path, damaged, 0o600); err != nil {
			t.Fatal(err)
		}
		expect(t, start(t, env, "a"), Point{})
	}
}

func TestARemovedFileIsMadeAgain(t *testing.T) {
	f, now := newFile(t.TempDir(), "a", hclog.NewNullLogger()), time.Now()
	defer f.close()
	f.write(encode(Point{Shown: 1}), now)
	if err := os.Remove(f.path); err != nil {
		t.Fatal(err)
	}
	f.write(encode(Point{Shown: 2}), now.Add(reopenInterval))
	if got := f.read(); got.Shown != 2 {
		t.Errorf("the file holds %+v", got)
	}
}

func BenchmarkNote(b *testing.B) {
	w, proof := start(b, hosted(b), "a"), make([]byte, 80)
	for revision := int64(1); b.Loop(); revision++ {
		w.Note(revision, proof)
	}
}
