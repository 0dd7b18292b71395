// Package proxy is a network link that can fail: it forwards TCP connections on loopback.
package proxy

import (
	"cmp"
	"net"
	"sync"
	"testing"
	"time"
)

// Condition is how a link treats traffic. The zero value is a sound link.
type Condition struct {
	// Delay is waited before each read is passed on, in either direction.
	Delay time.Duration
	// HoldRequests and HoldAnswers keep bytes back, as TCP does while packets are lost. They arrive
	// once the link is sound again, however late that is.
	HoldRequests, HoldAnswers bool
	// Broken closes every connection, and drops what was held.
	Broken bool
	// Divert, if set, is the HOST:PORT that new connections lead to, whatever their target.
	Divert string
}

// Link is the way from one client to any number of servers.
type Link struct {
	t       testing.TB
	workers sync.WaitGroup

	mu        sync.Mutex
	changed   sync.Cond
	condition Condition
	open      map[*connection]bool
}

type connection struct{ client, server net.Conn }

func (c *connection) close() {
	_, _ = c.client.Close(), c.server.Close() // They fail only if they are closed already.
}

// New returns a sound link that lasts until the test ends.
func New(t testing.TB) *Link {
	l := &Link{t: t, open: map[*connection]bool{}}
	l.changed.L = &l.mu
	t.Cleanup(func() {
		l.Set(Condition{Broken: true})
		l.workers.Wait()
	})
	return l
}

// To returns the address that leads to target over this link. Both are HOST:PORT.
func (l *Link) To(target string) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		l.t.Fatal(err)
	}
	l.t.Cleanup(func() { _ = listener.Close() })
	l.workers.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			l.workers.Go(func() { l.serve(client, target) })
		}
	})
	return listener.Addr().String()
}

// Set changes the link, for the connections that are open too.
func (l *Link) Set(condition Condition) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.condition = condition; condition.Broken {
		for c := range l.open {
			c.close()
		}
		clear(l.open)
	}
	l.changed.Broadcast()
}

func (l *Link) serve(client net.Conn, target string) {
	l.mu.Lock()
	target = cmp.Or(l.condition.Divert, target)
	l.mu.Unlock()
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close() // That is all that the client learns.
		return
	}
	c := &connection{client: client, server: server}
	defer c.close()
	if !l.admit(c) {
		return
	}
	var directions sync.WaitGroup
	directions.Go(func() { l.forward(c, client, server) })
	l.forward(c, server, client)
	directions.Wait()

	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, c)
}

func (l *Link) admit(c *connection) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.condition.Broken {
		l.open[c] = true
	}
	return l.open[c]
}

// forward holds the end of a stream back like any other byte of it.
func (l *Link) forward(c *connection, from, to net.Conn) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 64<<10)
	for {
		count, readErr := from.Read(buffer)
		time.Sleep(l.await(c, from == c.client))
		if _, err := to.Write(buffer[:count]); err != nil || readErr != nil {
			return
		}
	}
}

// await blocks while a direction is held, and returns the delay.
func (l *Link) await(c *connection, request bool) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.open[c] && (request && l.condition.HoldRequests || !request && l.condition.HoldAnswers) {
		l.changed.Wait()
	}
	return l.condition.Delay
}
