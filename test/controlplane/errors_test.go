package controlplane

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/util/sets"
)

// errorLine is klog's form of an error or a fatal one. Its groups are the source file and the text.
var errorLine = regexp.MustCompile(`(?m)^[EF]\d{4} \S+ +\d+ (\S+):\d+\] (.*)$`)

// lostRace is what a controller meets when it acts on a cache that is a moment behind. Which
// controller does so, in which run, is chance with any server.
var lostRace = regexp.MustCompile(`the object has been modified|is not as new as written version|because it is being terminated|` +
	`Precondition failed: UID in precondition|` +
	`\b(pods?|services|endpoints|endpointslices|deployments|replicasets|jobs|namespaces)[\w.]* \\"[^"]+\\" (not found|already exists)`)

// particulars are what differs between two occurrences of one error: object names and numbers.
var particulars = regexp.MustCompile(`\\"[^"]*\\"|\b[a-z-]+/[a-z0-9-]+\b|\b\d{4,}\b`)

// errorsIn maps each kind of error in a log, lost races aside, to one line that shows it.
func errorsIn(log string) map[string]string {
	found := map[string]string{}
	for _, line := range errorLine.FindAllStringSubmatch(log, -1) {
		if !lostRace.MatchString(line[2]) {
			found[line[1]+" "+particulars.ReplaceAllString(line[2], "_")] = line[0]
		}
	}
	return found
}

// checkErrors holds a program's log to the errors that it logged against kube-apiserver.
func checkErrors(t *testing.T, program, log string) {
	path, found := "testdata/"+program+".errors", errorsIn(log)
	if *record {
		check(t, os.WriteFile(path, []byte(strings.Join(slices.Sorted(maps.Keys(found)), "\n")+"\n"), 0o644))
		return
	}
	text, err := os.ReadFile(path)
	check(t, err)
	for recorded := range strings.Lines(string(text)) {
		delete(found, strings.TrimSpace(recorded))
	}
	for _, line := range found {
		t.Errorf("%s logged an error that %s lacks:\n%s", program, path, line)
	}
}

func TestErrorsAreToldApart(t *testing.T) {
	const log = `I0101 10:00:00.000000       7 a.go:1] "Starting"
E0101 10:00:01.000000       7 a.go:2] "Sync failed" err="pods \"one\" is forbidden" key="a/one"
E0101 10:00:02.000000       7 a.go:2] "Sync failed" err="pods \"two\" is forbidden" key="b/two"
E0101 10:00:03.000000       7 a.go:2] "Sync failed" err="pods \"two\" not found"
E0101 10:00:04.000000       7 b.go:3] "Read failed" err="configmaps \"settings\" not found"
`
	want := sets.New(`a.go "Sync failed" err="pods _ is forbidden" key="_"`, `b.go "Read failed" err="configmaps _ not found"`)
	if got := sets.KeySet(errorsIn(log)); !got.Equal(want) {
		t.Errorf("got %q", sets.List(got))
	}
}
