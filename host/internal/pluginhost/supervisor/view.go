package supervisor

import (
	"errors"
	"net"
	"path/filepath"
	"sync"
	"time"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// acceptPause follows a failure to accept, as for want of file descriptors.
const acceptPause = 50 * time.Millisecond

func (s *Supervisor) viewSocket() string { return filepath.Join(s.sockets.path, "view") }

// storageSocket is where a plugin is told to find storage.
func (s *Supervisor) storageSocket(plugin string) string {
	if s.options.UsesView != nil && s.options.UsesView(plugin) {
		return s.viewSocket()
	}
	return s.Handle(config.StoragePlugin).Socket
}

// ListenView returns the listener for the plugins of Options.UsesView. It outlasts the removal of its socket.
func (s *Supervisor) ListenView() (net.Listener, error) {
	l := &lastingListener{
		address:  &net.UnixAddr{Net: "unix", Name: s.viewSocket()},
		accepted: make(chan net.Conn), closed: make(chan struct{}),
	}
	return l, s.listen(l.address.Name, func(socket net.Listener) { go l.take(socket) })
}

// lastingListener accepts from one socket after another.
type lastingListener struct {
	address  *net.UnixAddr
	accepted chan net.Conn
	closed   chan struct{}
	closing  sync.Once
}

func (l *lastingListener) take(socket net.Listener) {
	go func() {
		<-l.closed
		_ = socket.Close() // Its successor may have closed it.
	}()
	for {
		connection, err := socket.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptPause)
			continue
		}
		select {
		case l.accepted <- connection:
		case <-l.closed:
			_ = connection.Close() // Nothing was sent on it.
		}
	}
}

func (l *lastingListener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.accepted:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *lastingListener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *lastingListener) Addr() net.Addr { return l.address }
