// Package continuity lets a storage plugin notice that its store has gone back in time, as after a
// failover that lost commits, a restored snapshot or a copied file.
//
// The plugin is the witness. It notes each revision before it shows that to anyone, with a proof that
// tells this history from another of the same height: others may write past the old revision before the
// plugin looks. Before a new process or a new connection answers a call, it recalls the newest point and
// checks it. If the store lacks it, the plugin raises the revision and compacts, so that every watch
// fails with storage.ErrCompacted and every cache refills.
package continuity

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/bulkhead-project/bulkhead/sdk/plugin"
)

// lostWrites is more revisions than any host can have handed out beyond those that another has seen.
const lostWrites = 1_000_000_000

// Ahead returns the revision to raise a store to, given the highest that is known to have been shown.
// A fixed step would have two rewinds to one point hand out the same revisions. No store commits once
// a microsecond, so the clock stays ahead of them all.
func Ahead(shown int64, now time.Time) int64 { return max(shown+lostWrites, now.UnixMicro()) }

// ClusterKey is the key under which the host keeps the identity of the cluster.
func ClusterKey(storagePrefix string) string { return storagePrefix + "/bulkhead/cluster" }

// ClusterOf returns the identity in the value under ClusterKey, or "" if there is none. A store that
// has another, or none, has not been rewound: it is the wrong store, and must be left as it is.
func ClusterOf(value []byte) string {
	var record struct {
		ID string `json:"id"`
	}
	_ = json.Unmarshal(value, &record) // The host reports a damaged value.
	return record.ID
}

// Point is the newest point of a history that has been shown. The zero Point is true of every store.
type Point struct {
	// Shown is the highest revision.
	Shown int64 `json:"shown"`
	// Proof, in a form of the plugin's choice, identifies the history up to Proved, which is at most Shown.
	Proved int64  `json:"proved,omitempty"`
	Proof  []byte `json:"proof,omitempty"`
	// Floor is where the last rewind had the revision raised to. A store that is below it has yet to be raised.
	Floor int64 `json:"floor,omitempty"`
}

// Witness remembers a Point across the plugin's restarts. It is safe for concurrent use.
type Witness struct {
	logger  hclog.Logger
	folders []string
	rewinds prometheus.Counter
	// shown and proved repeat the point's, so that a revision which is no news takes no lock.
	shown, proved atomic.Int64

	mu    sync.Mutex
	store string
	point Point
	files []*file
}

// New returns a witness, and registers the metric bulkhead_storage_rewinds_total.
//
// It keeps one file in the plugin's folder, which outlasts the host, and one beside the host's sockets,
// which is not copied back with the store. Under a storage command, which has no host, it keeps none:
// that may open a store which is never served.
func New(env plugin.Env) *Witness {
	w := &Witness{logger: env.Logger, rewinds: prometheus.NewCounter(prometheus.CounterOpts{
		Name: "bulkhead_storage_rewinds_total",
		Help: "Times that the store was found to have lost history which this host had seen.",
	})}
	if env.Metrics != nil {
		env.Metrics.MustRegister(w.rewinds)
	}
	if env.Host.ID != "" && env.DataDir != "" {
		w.folders = append(w.folders, env.DataDir)
	}
	if env.Host.ID != "" && env.StorageSocket != "" {
		w.folders = append(w.folders, filepath.Dir(env.StorageSocket))
	}
	return w
}

// Served reports whether an earlier process of the plugin has shown a store since the host started. That
// host will refuse an empty one, so the plugin should make none.
func Served(env plugin.Env) bool {
	if env.Host.ID == "" || env.StorageSocket == "" {
		return false
	}
	notes, _ := fs.Glob(os.DirFS(filepath.Dir(env.StorageSocket)), filePrefix+"*") // The pattern is valid.
	return len(notes) > 0
}

// Recall returns the newest point that this process, or another of the plugin, has noted of a store.
// Later notes are of that store. Its name holds the cluster's identity and whatever else tells it from a
// copy with revisions of its own. It is "" until the cluster has an identity, and nothing is kept on disk.
func (w *Witness) Recall(store string) Point {
	w.mu.Lock()
	defer w.mu.Unlock()
	point := w.point
	if w.store != "" && w.store != store {
		point = Point{}
	}
	w.closeFiles()
	if w.store = store; store != "" {
		for _, folder := range w.folders {
			w.files = append(w.files, newFile(folder, store, w.logger))
		}
	}
	for _, f := range w.files {
		if kept := f.read(); kept.Shown > point.Shown || kept.Shown == point.Shown && kept.Proved > point.Proved {
			point = kept
		}
	}
	w.hold(point)
	return point
}

// Point returns what is remembered now.
func (w *Witness) Point() Point {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.point
}

// Proved is Point().Proved, with no lock. It saves working out a proof that Note would ignore.
func (w *Witness) Proved() int64 { return w.proved.Load() }

// Note records a revision that is about to be shown, and its proof, or nil. The store must have committed
// it durably, and have passed the check. News costs two small writes and no sync, and all else nothing.
func (w *Witness) Note(revision int64, proof []byte) {
	if revision <= w.shown.Load() && (proof == nil || revision <= w.proved.Load()) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	point := w.point
	point.Shown = max(point.Shown, revision)
	// A late answer from before a rewind proves nothing of the history since.
	if proof != nil && revision > point.Proved && revision >= point.Floor {
		point.Proved, point.Proof = revision, proof
	}
	w.keep(point)
}

// Rewound logs and counts a rewind of a store that is now at current. The point becomes floor, with no
// proof, so call it before raising the store: a process that dies in between leaves that to the next.
func (w *Witness) Rewound(current, floor int64, evidence string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.rewinds.Inc()
	w.logger.Error("the store has gone back in time, and acknowledged writes may be lost; "+
		"raising its revision, so that every cache and client lists again",
		"evidence", evidence, "shown", w.point.Shown, "found", current, "raisingTo", floor)
	w.keep(Point{Shown: floor, Floor: floor})
}

// Close releases the files.
func (w *Witness) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closeFiles()
}

func (w *Witness) hold(point Point) {
	w.point = point
	w.shown.Store(point.Shown)
	w.proved.Store(point.Proved)
}

// keep writes first: once hold has run, other calls show the revision without waiting.
func (w *Witness) keep(point Point) {
	if len(w.files) > 0 {
		line, now := encode(point), time.Now()
		for _, f := range w.files {
			f.write(line, now)
		}
	}
	w.hold(point)
}

func (w *Witness) closeFiles() {
	for _, f := range w.files {
		f.close()
	}
	w.files = nil
}
