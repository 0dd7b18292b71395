package audit

import (
	"bufio"
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"unicode/utf8"

	"github.com/hashicorp/go-hclog"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	auditapi "k8s.io/apiserver/pkg/apis/audit"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func logTo(t *testing.T, path string) *Log {
	t.Helper()
	_, err := Read(config.Audit{Path: path})
	must(t, err)
	log, settings := NewLog(hclog.NewNullLogger()), config.Audit{PolicyFile: "policy.yaml", Path: path, MaxSizeMB: 1}
	must(t, Probe(settings))
	log.Use(settings)
	t.Cleanup(log.Close)
	return log
}

func body(text string) *runtime.Unknown {
	return &runtime.Unknown{Raw: []byte(text), ContentType: runtime.ContentTypeJSON}
}

func TestNoBodyCostsARequestItsEvent(t *testing.T) {
	huge := `"` + strings.Repeat("x", 2*megabyte) + `"`
	for name, c := range map[string]struct {
		event     auditapi.Event
		truncated bool
	}{
		"not JSON":        {auditapi.Event{RequestObject: body("{a: b}")}, true},
		"not UTF-8":       {auditapi.Event{RequestObject: body("\"\xff\"")}, false},
		"a huge request":  {auditapi.Event{RequestObject: body(huge)}, false},
		"a huge response": {auditapi.Event{ResponseObject: body(huge)}, true},
	} {
		path := filepath.Join(t.TempDir(), "audit.log")
		log := logTo(t, path)
		c.event.AuditID = "wanted"
		log.ProcessEvents(&auditapi.Event{}, &c.event)
		content, err := os.ReadFile(path)
		must(t, err)
		lines := strings.Split(strings.TrimSpace(string(content)), "\n")
		var got auditv1.Event
		must(t, json.Unmarshal([]byte(lines[len(lines)-1]), &got))
		hasBody, marked := got.RequestObject != nil || got.ResponseObject != nil, got.Annotations[truncatedKey] == "true"
		if got.AuditID != "wanted" || marked != c.truncated || hasBody == c.truncated || !utf8.Valid(content) || log.Lost() > 0 {
			t.Errorf("%s: lost %d, and wrote %.300s", name, log.Lost(), content)
		}
	}
}

func namedPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestAPipeKeepsEventsForAReaderThatComesLateOrComesBack(t *testing.T) {
	t.Parallel()
	path := namedPipe(t)
	log := logTo(t, path)
	for _, id := range []types.UID{"late", "back"} {
		log.ProcessEvents(&auditapi.Event{AuditID: id + "-1"}, &auditapi.Event{AuditID: id + "-2"})
		log.Use(log.settings)
		pipe, err := os.Open(path)
		must(t, err)
		lines := bufio.NewScanner(pipe)
		for _, want := range []types.UID{id + "-1", id + "-2"} {
			if !lines.Scan() || !strings.Contains(lines.Text(), string(want)) {
				t.Fatalf("got %q, want the event %s", lines.Text(), want)
			}
		}
		must(t, pipe.Close())
	}
	if log.Lost() > 0 {
		t.Errorf("%d events were lost", log.Lost())
	}
}

func TestAStalledReaderStopsNoRequestAndItsLossesAreCounted(t *testing.T) {
	t.Parallel()
	log := logTo(t, namedPipe(t))
	const beyond = 3
	for range maxWaitingBytes/megabyte + beyond {
		log.ProcessEvents(&auditapi.Event{RequestURI: strings.Repeat("x", megabyte)})
	}
	if log.Lost() != beyond {
		t.Errorf("%d events were lost, want %d", log.Lost(), beyond)
	}
}

func TestALinkToStandardOutputIsNeverRotated(t *testing.T) {
	dir, own := t.TempDir(), os.Stdout
	out, err := os.Create(filepath.Join(dir, "out"))
	must(t, err)
	os.Stdout = out
	defer func() { os.Stdout = own; _ = out.Close() }()
	link := filepath.Join(dir, "link")
	must(t, os.Symlink("/dev/fd/"+strconv.Itoa(int(out.Fd())), link))
	log, large := logTo(t, link), &auditapi.Event{RequestURI: strings.Repeat("x", megabyte/2)}
	log.ProcessEvents(large, large, large)
	log.Close()
	content, err := os.ReadFile(out.Name())
	must(t, err)
	if lines := strings.Count(string(content), "\n"); lines != 3 {
		t.Errorf("standard output has %d of the 3 events", lines)
	}
}
