package listener

import (
	"context"
	"crypto/tls"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth"
)

// expelGrace lets out the answer to the very request that took a connection's standing away.
const expelGrace = time.Second

// peers knows every open connection. net/http forgets one that has been upgraded, as for exec.
type peers struct {
	net.Listener
	open *sync.Map
}

type peerConn struct {
	net.Conn
	peer     auth.Peer
	open     *sync.Map
	expelled atomic.Bool
}

func (l peers) Accept() (net.Conn, error) {
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	connection := &peerConn{Conn: accepted, open: l.open}
	l.open.Store(connection, nil)
	return connection, nil
}

func (c *peerConn) Close() error {
	c.open.Delete(c)
	return c.Conn.Close()
}

func withPeer(ctx context.Context, connection net.Conn) context.Context {
	if secured, ok := connection.(*tls.Conn); ok {
		return auth.WithPeer(ctx, &secured.NetConn().(*peerConn).peer)
	}
	return ctx
}

// Expel closes the connections whose certificates have lost their standing. That ends every request on
// them, whatever its handler is blocked on, and costs the others nothing.
func (e *Endpoint) Expel(standing auth.Standing) {
	now := time.Now()
	for key := range e.open.Range {
		connection := key.(*peerConn)
		if why := connection.peer.Lost(standing, now); why != nil && !connection.expelled.Swap(true) {
			e.logger.Info("closing a connection", "from", connection.RemoteAddr().String(), "why", why.Error())
			time.AfterFunc(expelGrace, func() { _ = connection.Close() }) // The client may have closed it.
		}
	}
}
