package transcripts

import (
	"crypto/tls"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/providers"
	"github.com/bulkhead-project/bulkhead/test/internal/transcript"
)

const (
	securedFolder  = "testdata/access/secured"
	recordedEvents = securedFolder + "/audit-events.jsonl"
)

// TestSecuredTranscripts plays the scripts that need a server with every way in switched on.
func TestSecuredTranscripts(t *testing.T) {
	t.Parallel()
	playSecured(t, nil)
}

func playSecured(t *testing.T, storage []string) {
	outside := providers.Start(t)
	users, proxies := providers.NewAuthority(t, "users"), providers.NewAuthority(t, "proxies")
	policy, err := filepath.Abs(securedFolder + "/audit-policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	auditLog := filepath.Join(t.TempDir(), "audit.log")
	var (
		flags = []string{
			"--authorization-mode=Node,Webhook", "--requestheader-allowed-names=proxy",
			"--requestheader-username-headers=X-Remote-User", "--requestheader-uid-headers=X-Remote-Uid",
			"--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-",
		}
		settings = []string{
			"authorization.modes=[RBAC, Node, Webhook]", "authentication.requestHeader.allowedNames=[proxy]",
			"admission.restrictNodes=false",
		}
	)
	for _, both := range []struct{ flag, setting, value string }{
		{"client-ca-file", "authentication.clientCAFile", outside.File("users.crt", users.PEM())},
		{"requestheader-client-ca-file", "authentication.requestHeader.clientCAFile", outside.File("proxies.crt", proxies.PEM())},
		{"enable-bootstrap-token-auth", "authentication.bootstrapTokens", "true"},
		{"service-account-max-token-expiration", "authentication.serviceAccounts.maxExpiration", "2h"},
		{"authentication-config", "authentication.configFile", outside.File("authentication.yaml", outside.AuthenticationConfig())},
		{"authentication-token-webhook-config-file", "authentication.webhook.kubeconfig", outside.Kubeconfig("tokens")},
		{"authentication-token-webhook-version", "authentication.webhook.version", "v1beta1"},
		{"authorization-webhook-config-file", "authorization.webhook.kubeconfig", outside.Kubeconfig("access")},
		{"authorization-webhook-version", "authorization.webhook.version", "v1"},
		{"audit-policy-file", "audit.policyFile", policy},
		{"audit-log-path", "audit.path", auditLog},
	} {
		flags, settings = append(flags, "--"+both.flag+"="+both.value), append(settings, both.setting+"="+both.value)
	}
	credentials := func(session *transcript.Session) {
		session.Define("oidc", outside.IDToken("issuer", "ann", "cluster", time.Hour))
		session.Define("oidc-second", outside.IDToken("second", "ben", "cluster", time.Hour))
		session.Define("oidc-system", outside.IDToken("second", "system:admin", "cluster", time.Hour))
		session.Define("oidc-expired", outside.IDToken("issuer", "ann", "cluster", -time.Hour))
		session.Define("oidc-misdirected", outside.IDToken("issuer", "ann", "another", time.Hour))
		session.Define("oidc-stranger", outside.IDToken("unknown", "ann", "cluster", time.Hour))
		for name, certificate := range map[string]tls.Certificate{
			"erin": users.Issue("erin", "ops"), "node": users.Issue("system:node:one", "system:nodes"),
			"proxy": proxies.Issue("proxy"), "other-proxy": proxies.Issue("other"),
		} {
			session.AddCertificate(name, certificate)
		}
	}

	server, decide := harness.Endpoint{}, judge(checkBulkhead)
	switch {
	case *record:
		server, decide = harness.StartReference(t, harness.ReferenceOptions{Args: flags}).Endpoint, keepAnswer
	case *reference:
		server, decide = harness.StartReference(t, harness.ReferenceOptions{Args: flags}).Endpoint, checkReference
	default:
		server = harness.StartBulkhead(t, harness.Options{Set: append(settings, storage...)}).Endpoint
	}
	paths, _ := filepath.Glob(securedFolder + "/*.txt") // The pattern is well formed.
	if len(paths) == 0 {
		t.Fatal("found no transcripts in " + securedFolder)
	}
	for _, path := range paths {
		script, err := transcript.Load(path)
		if err != nil {
			t.Fatal(err)
		}
		t.Run(script.Name, func(t *testing.T) {
			play(t, server, script, decide, credentials)
			if script.Name == "audit" {
				compareEvents(t, auditLog)
			}
		})
	}
}

// varying matches what differs from run to run, after the key in its first group.
var varying = regexp.MustCompile(`("(?:auditID|uid|resourceVersion|\w*[tT]imestamp|time)":")[^"]*|(\b)\d+s\b`)

// compareEvents holds the events of the audit script to kube-apiserver's. Its last request is for /api.
func compareEvents(t *testing.T, path string) {
	var events []string
	complete := func() bool {
		return slices.ContainsFunc(events, func(event string) bool { return strings.Contains(event, `"requestURI":"/api"`) })
	}
	for deadline := time.Now().Add(time.Minute); !complete() && time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
		events = readEvents(t, path)
	}
	if *record {
		if err := os.WriteFile(recordedEvents, []byte(strings.Join(events, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	recorded := readEvents(t, recordedEvents)
	for _, event := range recorded {
		if !slices.Contains(events, event) {
			t.Errorf("missing event: %s", event)
		}
	}
	for _, event := range events {
		if !slices.Contains(recorded, event) {
			t.Errorf("unexpected event: %s", event)
		}
	}
	if len(events) != len(recorded) {
		t.Errorf("got %d events, want %d", len(events), len(recorded))
	}
}

// readEvents returns whole lines, masked and sorted: a request's last event follows its answer.
func readEvents(t *testing.T, path string) (events []string) {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(content)) {
		if !strings.HasSuffix(line, "\n") || !strings.Contains(line, `"userAgent":"transcript"`) {
			continue
		}
		var event map[string]any
		if err := json.Unmarshal([]byte(line), &event); err != nil {
			t.Fatalf("%s: %v", line, err)
		}
		// kube-apiserver adds these to a request that was slow.
		annotations, _ := event["annotations"].(map[string]any)
		maps.DeleteFunc(annotations, func(key string, _ any) bool { return strings.Contains(key, "latency") })
		if len(annotations) == 0 {
			delete(event, "annotations")
		}
		ordered, _ := json.Marshal(event) // It has just been decoded.
		events = append(events, varying.ReplaceAllString(string(ordered), "$1$2*"))
	}
	slices.Sort(events)
	return events
}
