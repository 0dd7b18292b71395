package faults

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// save keeps the history and the logs under bin/faults.
func (r *run) save(name string) {
	root, err := harness.Root()
	r.must(err)
	dir := filepath.Join(root, "bin", "faults", name)
	r.must(os.MkdirAll(dir, 0o755))
	encoded, err := json.MarshalIndent(r.recorder.History(), "", " ")
	r.must(err)
	files := map[string]string{"history.json": string(encoded)}
	for i, host := range r.cluster.Hosts {
		files[fmt.Sprintf("host%d.log", i)] = host.Log()
	}
	for i, member := range r.cluster.Etcd {
		files[fmt.Sprintf("etcd%d.log", i)] = member.Log()
	}
	for file, content := range files {
		r.must(os.WriteFile(filepath.Join(dir, file), []byte(content), 0o644))
	}
	r.Logf("the history and the logs are in %s", dir)
}

// figureTable sums up each fault over the set-ups.
type figureTable struct {
	mu      sync.Mutex
	byFault map[string]history.Figures
}

func (t *figureTable) add(fault string, figures history.Figures) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byFault == nil {
		t.byFault = map[string]history.Figures{}
	}
	t.byFault[fault] = t.byFault[fault].Plus(figures)
}

// print writes the table of test/faults/README.md.
func (t *figureTable) print(seed uint64) {
	row := func(name string, f history.Figures) {
		fmt.Printf("| %s | %d | %d | %d | %d | %d (%d) | %.1f | %.1f | %.1f |\n", name, f.Runs, f.Operations, f.Events,
			f.Failed, f.Unknown, f.Applied, f.WritePause.Seconds(), f.ServicePause.Seconds(), f.ReadPause.Seconds())
	}
	fmt.Printf("\nSeed %d.\n\n", seed)
	fmt.Println("| Fault | Set-ups | Operations | Watch events | Failed | In doubt (applied) | Write pause, s | Service write pause, s | Read pause, s |")
	fmt.Println("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
	var total history.Figures
	for _, fault := range faults() {
		if figures, ran := t.byFault[fault.name]; ran {
			row("`"+fault.name+"`", figures)
			total = total.Plus(figures)
		}
	}
	row("All", total)
	fmt.Println()
}
