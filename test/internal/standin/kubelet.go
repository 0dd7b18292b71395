package standin

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/cri-streaming/pkg/streaming/portforward"
	"k8s.io/cri-streaming/pkg/streaming/remotecommand"
	"k8s.io/utils/exec"
)

const streamTimeout = 2 * time.Minute

// Kubelet serves a kubelet's streaming paths, through the real protocol code, for any pod's name.
type Kubelet struct {
	Address *net.TCPAddr
	Identity
	// Log takes the lines that a followed log goes on with. Closing it ends that log.
	Log chan string
}

// StartKubelet starts a kubelet. With a client given, it accepts no other.
func StartKubelet(t testing.TB, client *Identity) *Kubelet {
	return startKubelet(t, NewIdentity(t, "kubelet"), client)
}

// StartKubeletWith serves a certificate and its key, to the clients of one CA. All are in PEM.
func StartKubeletWith(t testing.TB, serving, clientCA []byte) *Kubelet {
	pair, err := tls.X509KeyPair(serving, serving)
	check(t, err)
	return startKubelet(t, Identity{pair: pair}, &Identity{PEM: clientCA})
}

func startKubelet(t testing.TB, own Identity, client *Identity) *Kubelet {
	k := &Kubelet{Identity: own, Log: make(chan string)}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /containerLogs/{namespace}/{pod}/{container}", k.serveLog)
	mux.HandleFunc("/exec/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		remotecommand.ServeExec(w, r, containers{}, r.PathValue("pod"), "", r.PathValue("container"), r.URL.Query()[corev1.ExecCommandParam],
			streamsOf(r), streamTimeout, streamTimeout, remotecommand.SupportedStreamingProtocols)
	})
	mux.HandleFunc("/attach/{namespace}/{pod}/{container}", func(w http.ResponseWriter, r *http.Request) {
		remotecommand.ServeAttach(w, r, containers{}, r.PathValue("pod"), "", r.PathValue("container"),
			streamsOf(r), streamTimeout, streamTimeout, remotecommand.SupportedStreamingProtocols)
	})
	mux.HandleFunc("/portForward/{namespace}/{pod}", func(w http.ResponseWriter, r *http.Request) {
		portforward.ServePortForward(w, r, containers{}, r.PathValue("pod"), "", &portforward.V4Options{},
			streamTimeout, streamTimeout, portforward.SupportedProtocols)
	})
	k.Address = serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, values := range r.Header {
			if name == "Authorization" || strings.HasPrefix(name, "Impersonate-") || strings.Contains(strings.Join(values, ","), "bearer.authorization") {
				t.Errorf("%s reached the kubelet with the client's %s header", r.URL.Path, name)
			}
		}
		mux.ServeHTTP(w, r)
	}), k.Identity, client)
	return k
}

// serveLog writes what it was asked for. Three container names stand for failures.
func (k *Kubelet) serveLog(w http.ResponseWriter, r *http.Request) {
	switch r.PathValue("container") {
	case "waiting":
		http.Error(w, "the container is waiting to start", http.StatusBadRequest)
		return
	case "broken":
		http.Error(w, "the runtime is down", http.StatusInternalServerError)
		return
	case "moved":
		http.Redirect(w, r, "main", http.StatusFound)
		return
	}
	_, _ = fmt.Fprintln(w, "log of", r.URL.RequestURI())
	for r.URL.Query().Get("follow") == "true" {
		_ = http.NewResponseController(w).Flush()
		select {
		case line, more := <-k.Log:
			if !more {
				return
			}
			_, _ = fmt.Fprintln(w, line)
		case <-r.Context().Done():
			return
		}
	}
}

func streamsOf(r *http.Request) *remotecommand.Options {
	asked := func(parameter string) bool { return r.URL.Query().Get(parameter) == "1" }
	return &remotecommand.Options{
		Stdin: asked(corev1.ExecStdinParam), Stdout: asked(corev1.ExecStdoutParam), Stderr: asked(corev1.ExecStderrParam), TTY: asked(corev1.ExecTTYParam),
	}
}

// containers plays what runs in the pods.
type containers struct{}

// ExecInContainer knows "cat", and "exit CODE". Any other command is printed.
func (containers) ExecInContainer(_ context.Context, pod, _, container string, command []string, in io.Reader, out, errs io.WriteCloser,
	_ bool, _ <-chan remotecommand.TerminalSize, _ time.Duration) error {
	switch command[0] {
	case "cat":
		_, err := io.Copy(out, in)
		return err
	case "exit":
		code, err := strconv.Atoi(command[1])
		_, _ = fmt.Fprintln(errs, "giving up")
		return exec.CodeExitError{Err: errors.Join(errors.New("exited"), err), Code: code}
	}
	_, err := fmt.Fprintf(out, "%s/%s ran %q\n", pod, container, command)
	return err
}

// AttachContainer names the container, and repeats its input.
func (containers) AttachContainer(_ context.Context, pod, _, container string, in io.Reader, out, _ io.WriteCloser,
	_ bool, _ <-chan remotecommand.TerminalSize) error {
	_, err := fmt.Fprintf(out, "attached to %s/%s\n", pod, container)
	if err == nil && in != nil {
		_, err = io.Copy(out, in)
	}
	return err
}

// PortForward names the port, and repeats what it is sent.
func (containers) PortForward(_ context.Context, pod, _ string, port int32, stream io.ReadWriteCloser) error {
	_, err := fmt.Fprintf(stream, "%s:%d\n", pod, port)
	if err == nil {
		_, err = io.Copy(stream, stream)
	}
	return errors.Join(err, stream.Close())
}
