package transcripts

import (
	"encoding/base64"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/test/internal/standin"
	"github.com/bulkhead-project/bulkhead/test/internal/transcript"
)

// startStandIns starts the servers that a script names, and tells its session where they are.
func startStandIns(t *testing.T, script *transcript.Script, session *transcript.Session) {
	text := script.Format()
	uses := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text, "$("+name+")") })
	}
	if uses("webhookCA") {
		webhook := standin.StartWebhook(t)
		session.DefineAddress("webhook", webhook.Address)
		session.Define("webhookCA", base64.StdEncoding.EncodeToString(webhook.PEM))
	}
	if uses("kubeletPort") {
		session.DefineAddress("kubelet", standin.StartKubelet(t, nil).Address.String())
	}
	if uses("dead", "deadPort") {
		session.DefineAddress("dead", standin.DeadAddress(t))
	}
}
