package controlplane

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
	"github.com/bulkhead-project/bulkhead/test/internal/standin"
)

func TestKubeletCalls(t *testing.T) {
	t.Parallel()
	own := standin.NewIdentity(t, "api-server")
	kubelet := standin.StartKubelet(t, &own)
	c := startCluster(t,
		setting{"kubelet.clientCertFile", "--kubelet-client-certificate", own.CertFile},
		setting{"kubelet.clientKeyFile", "--kubelet-client-key", own.KeyFile},
		setting{"kubelet.caFile", "--kubelet-certificate-authority", kubelet.CertFile},
	).in(t, "calls")
	c.run(t, "kubectl create serviceaccount default")
	c.placePod(t, "web", kubelet)

	t.Run("logs", func(t *testing.T) {
		match(t, c.run(t, "kubectl logs web --tail=3 --as=other --as-group=system:masters"), `^log of /containerLogs/calls/web/main\?tailLines=3\n$`)
	})
	t.Run("logs that are followed", func(t *testing.T) {
		follower := harness.StartProgram(t, c.command("kubectl logs web --follow"))
		awaitOutput(t, follower, `follow=true\n`)
		kubelet.Log <- "a later line"
		awaitOutput(t, follower, `a later line\n`)
		close(kubelet.Log)
		check(t, follower.Wait())
	})
	t.Run("a kubelet with a certificate of another CA", func(t *testing.T) {
		c.placePod(t, "stranger", standin.StartKubelet(t, &own))
		match(t, expect(t, c.command("kubectl logs stranger"), 1).Stderr, `x509: certificate signed by unknown authority`)
		match(t, expect(t, c.command("kubectl exec stranger -- ls"), 1).Stderr, `x509: certificate signed by unknown authority`)
		match(t, c.run(t, "kubectl logs stranger --insecure-skip-tls-verify-backend"), `^log of `)
	})
	t.Run("a browser's WebSocket", func(t *testing.T) {
		match(t, c.readSocket(t, "web/exec?command=ls&stdout=true", "v4.channel.k8s.io"), `(?s)\x01web/main ran \["ls"\]\n.*\x03.*"Success"`)
	})
	t.Run("logs over WebSocket", func(t *testing.T) {
		if *record || *reference {
			t.Skip("kube-apiserver loses the last bytes of a log that it sends over WebSocket")
		}
		match(t, c.readSocket(t, "web/log", "binary.k8s.io"), `^log of /containerLogs/calls/web/main\n$`)
	})
	t.Run("WebSocket", func(t *testing.T) { testStreams(t, c, true) })
	t.Run("SPDY", func(t *testing.T) { testStreams(t, c, false) })
}

func testStreams(t *testing.T, c cluster, webSocket bool) {
	// kubectl falls back from one protocol to the other in silence, so its log must show which it used.
	upgraded := `verb="POST" url="\S+" status="101 `
	if webSocket {
		upgraded = `verb="GET" url="\S+" status="101 `
	}
	kubectl := func(line, stdin string) harness.Command {
		choice := strconv.FormatBool(webSocket)
		command := c.command("kubectl -v=6 "+line, "KUBECTL_REMOTE_COMMAND_WEBSOCKETS="+choice, "KUBECTL_PORT_FORWARD_WEBSOCKETS="+choice)
		command.Stdin = stdin
		return command
	}
	large := strings.Repeat("0123456789abcde\n", 1<<16)
	for _, step := range []struct {
		line, stdin, stdout, stderr string
		exitCode                    int
	}{
		{line: "exec web -- ls -l a&b", stdout: `web/main ran ["ls" "-l" "a&b"]` + "\n"},
		{line: "exec web -i -- cat", stdin: large, stdout: large},
		{line: "exec web -- exit 3", stderr: "giving up\n", exitCode: 3},
		{line: "attach web -i --quiet", stdin: "typed\n", stdout: "attached to web/main\ntyped\n"},
	} {
		result := expect(t, kubectl(step.line, step.stdin), step.exitCode)
		if result.Stdout != step.stdout {
			t.Errorf("kubectl %s printed %d bytes, want %d: %.200q", step.line, len(result.Stdout), len(step.stdout), result.Stdout)
		}
		match(t, result.Stderr, "(?s)"+upgraded+".*"+step.stderr)
	}

	forwarder := harness.StartProgram(t, kubectl("port-forward web --address=127.0.0.1 :8080", ""))
	address := awaitOutput(t, forwarder, `Forwarding from (\S+) -> 8080\n`)[1]
	match(t, forwarder.Log(), upgraded)
	for i := range 2 {
		connection, err := net.Dial("tcp", address)
		check(t, err)
		check(t, connection.SetDeadline(time.Now().Add(timeout)))
		want := fmt.Sprintf("web:8080\nconnection %d\n", i)
		_, err = fmt.Fprintf(connection, "connection %d\n", i)
		check(t, err)
		got := make([]byte, len(want))
		if _, err := io.ReadFull(connection, got); err != nil || string(got) != want {
			t.Errorf("the forwarded port answered %q, want %q: %v", got, want, err)
		}
		check(t, connection.Close())
	}
}

// placePod creates a running pod, on a node of the same name that the kubelet serves.
func (c cluster) placePod(t *testing.T, name string, kubelet *standin.Kubelet) {
	_, err := c.client.CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Status: corev1.NodeStatus{
			Addresses:       []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: kubelet.Address.IP.String()}},
			DaemonEndpoints: corev1.NodeDaemonEndpoints{KubeletEndpoint: corev1.DaemonEndpoint{Port: int32(kubelet.Address.Port)}},
		},
	}, metav1.CreateOptions{})
	check(t, err)
	pods := c.client.CoreV1().Pods(c.namespace)
	pod, err := pods.Create(t.Context(), &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "main", Image: "web", Stdin: true}}},
	}, metav1.CreateOptions{})
	check(t, err)
	pod.Status.Phase = corev1.PodRunning
	_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
	check(t, err)
}

// readSocket joins all the messages of a pod's subresource. Like a browser, it sends its token as a protocol.
func (c cluster) readSocket(t *testing.T, path, protocol string) string {
	trust, err := rest.TLSConfigFor(c.Config(harness.Anonymous))
	check(t, err)
	token := "base64url.bearer.authorization.k8s.io." + base64.RawURLEncoding.EncodeToString([]byte(harness.Admin.Token()))
	dialer := websocket.Dialer{TLSClientConfig: trust, Subprotocols: []string{token, protocol}}
	url := "wss" + strings.TrimPrefix(c.URL, "https") + "/api/v1/namespaces/" + c.namespace + "/pods/" + path
	socket, response, err := dialer.DialContext(t.Context(), url, http.Header{"Origin": {c.URL}})
	check(t, err)
	defer func() { _, _ = response.Body.Close(), socket.Close() }()
	check(t, socket.SetReadDeadline(time.Now().Add(timeout)))
	var all []byte
	for {
		_, message, err := socket.ReadMessage()
		if websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			return string(all)
		}
		check(t, err)
		all = append(all, message...)
	}
}
