package listener

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/net/http2"
)

// pipeListener accepts one connection that lives in memory, so that a fake clock can time it.
type pipeListener struct {
	waiting chan net.Conn
	address net.Addr
}

func (l pipeListener) Accept() (net.Conn, error) {
	if connection, ok := <-l.waiting; ok {
		return connection, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error   { close(l.waiting); return nil }
func (l pipeListener) Addr() net.Addr { return l.address }

func TestAStalledClientLosesItsConnection(t *testing.T) {
	public, private, _ := ed25519.GenerateKey(nil)
	certificate, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	if err != nil {
		t.Fatal(err)
	}
	const (
		greeting = http2.ClientPreface + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"
		// The frames of GET /, whole and with more headers promised.
		get        = "\x00\x00\x03\x01\x05\x00\x00\x00\x01\x82\x87\x84"
		unfinished = "\x00\x00\x03\x01\x01\x00\x00\x00\x01\x82\x87\x84"
	)
	for name, c := range map[string]struct {
		protocol, sends string
		deaf            bool
		after           time.Duration
	}{
		"no handshake":         {after: 32 * time.Second},
		"no HTTP/1 request":    {protocol: "http/1.1", after: 32 * time.Second},
		"half HTTP/1 headers":  {protocol: "http/1.1", sends: "GET / HTTP/1.1\r\nHost", after: 32 * time.Second},
		"idle HTTP/1":          {protocol: "http/1.1", sends: "GET / HTTP/1.1\r\nHost: a\r\n\r\n", after: 90 * time.Second},
		"no HTTP/2 greeting":   {protocol: "h2", after: 10 * time.Second},
		"half HTTP/2 headers":  {protocol: "h2", sends: greeting + unfinished, after: 90 * time.Second},
		"idle HTTP/2":          {protocol: "h2", sends: greeting + get, after: 90 * time.Second},
		"HTTP/2 is never read": {protocol: "h2", sends: greeting + get, deaf: true, after: 90 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				near, far := net.Pipe()
				listener := pipeListener{make(chan net.Conn, 1), far.LocalAddr()}
				listener.waiting <- far
				e := NewEndpoint(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
					if c.deaf {
						<-r.Context().Done()
					}
				}), func() *tls.Config {
					return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}, SessionTicketsDisabled: true, NextProtos: []string{"h2", "http/1.1"}}
				}, hclog.NewNullLogger())
				closed := make(chan struct{})
				e.server.ConnState = func(_ net.Conn, state http.ConnState) {
					if state == http.StateClosed {
						close(closed)
					}
				}
				go e.Serve(listener, func(err error) { t.Error(err) })
				defer e.Stop(time.Now().Add(24 * time.Hour))
				defer func() { _ = near.Close() }()

				began, client := time.Now(), near
				if c.protocol != "" {
					client = tls.Client(near, &tls.Config{InsecureSkipVerify: true, NextProtos: []string{c.protocol}})
					if _, err := io.WriteString(client, c.sends); err != nil {
						t.Fatal(err)
					}
				}
				if !c.deaf {
					go func() { _, _ = io.Copy(io.Discard, client) }()
				}
				select {
				case <-closed:
				case <-time.After(time.Hour):
				}
				// Saying goodbye has a few seconds of its own.
				if took := time.Since(began); took < c.after || took > c.after+6*time.Second {
					t.Errorf("it lasted %s, want %s", took, c.after)
				}
			})
		})
	}
}
