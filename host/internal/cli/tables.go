package cli

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/bulkhead-project/bulkhead/host/internal/server/routes"
)

// table is a header row followed by the others.
type table [][]string

func statusTables(status *routes.Status, now time.Time) string {
	plugins := table{{"PLUGIN", "USE", "VERSION", "PID", "STATE", "RESTARTS", "LAST ERROR"}}
	details := table{{"PLUGIN", "DETAIL", "VALUE"}}
	for _, plugin := range status.Plugins {
		pid := ""
		if plugin.PID != 0 {
			pid = strconv.Itoa(plugin.PID)
		}
		plugins = append(plugins, []string{
			plugin.Name, plugin.Use, plugin.Version, pid, string(plugin.State),
			strconv.Itoa(plugin.Restarts), plugin.LastError,
		})
		for _, detail := range plugin.Details {
			details = append(details, []string{plugin.Name, detail.Name, detail.Value})
		}
	}
	hooks := table{{"HOOK", "STATE", "GATES READINESS", "ATTEMPTS", "LAST ERROR"}}
	for _, hook := range status.Hooks {
		hooks = append(hooks, []string{
			hook.Name, string(hook.State), strconv.FormatBool(hook.GatesReadiness),
			strconv.Itoa(hook.Attempts), hook.LastError,
		})
	}
	loops := table{{"LOOP", "STATE", "INTERVAL", "PASSES", "FAILURES", "LAST PASS", "LAST ERROR"}}
	for _, loop := range status.Loops {
		lastPass := ""
		if !loop.LastPass.IsZero() {
			lastPass = duration.HumanDuration(now.Sub(loop.LastPass)) + " ago"
		}
		loops = append(loops, []string{
			loop.Name, string(loop.State), loop.Interval.String(),
			strconv.Itoa(loop.Passes), strconv.Itoa(loop.Failures), lastPass, loop.LastError,
		})
	}
	tasks := table{{"TASK", "STATE", "RESTARTS", "LAST ERROR"}}
	for _, task := range status.Tasks {
		tasks = append(tasks, []string{task.Name, string(task.State), strconv.Itoa(task.Restarts), task.LastError})
	}
	waiting := table{{"WAITING FOR"}}
	if status.WaitingFor != "" {
		waiting = append(waiting, []string{status.WaitingFor})
	}
	reloads := table{{"LAST RELOAD", "OUTCOME", "ERROR"}}
	if last := status.LastReload; last != nil {
		outcome := "applied"
		if last.Error != "" {
			outcome = "rejected"
		}
		reloads = append(reloads, []string{duration.HumanDuration(now.Sub(last.Time)) + " ago", outcome, last.Error})
	}
	files := table{{"REFUSED FILE", "SETTING", "ERROR"}}
	for _, file := range status.RefusedFiles {
		files = append(files, []string{file.Path, file.Setting, file.Error})
	}
	return fmt.Sprintf("Bulkhead v%s (Kubernetes v%s) is %s at https://%s, pid %d, up %s, cluster %s\n"+
		"%s%s%s%s%s%s%s%s%s%s",
		status.Version, status.Kubernetes, status.State, status.Address, status.PID,
		duration.HumanDuration(now.Sub(status.Started)), cmp.Or(status.Cluster, "unknown"),
		storageWarning(status.Storage), waiting, files,
		plugins, details, storageTables(status.Storage, now), hooks, loops, tasks, reloads)
}

// String aligns the columns below a blank line. A table with only its header is left out.
func (t table) String() string {
	if len(t) < 2 {
		return ""
	}
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			// A plugin's error may span lines, or hold terminal controls.
			cells[i] = cmp.Or(strings.Join(strings.FieldsFunc(cell, unicode.IsControl), " "), "-")
		}
		_, _ = fmt.Fprintln(columns, strings.Join(cells, "\t")) // A strings.Builder does not fail.
	}
	_ = columns.Flush()
	return "\n" + text.String()
}
