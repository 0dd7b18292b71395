package main

import (
	"context"
	"errors"
	"io"
	"math"
	"net"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore"
	"github.com/bulkhead-project/bulkhead/plugins/internal/sqlstore/sqltest"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// link is a loopback proxy whose connections can go silent without closing.
type link struct {
	settings config.Config
	// silenced tells that a connection has dropped something.
	silenced chan struct{}

	mu      sync.Mutex
	budgets []*atomic.Int64
	ends    []net.Conn
}

func newLink(t *testing.T, settings config.Config) *link {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	sqltest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	dsn, err := url.Parse(settings.DSN)
	sqltest.Must(t, err)
	target := dsn.Host
	dsn.Host = listener.Addr().String()
	l := &link{settings: config.Config{DSN: dsn.String()}, silenced: make(chan struct{}, 1)}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go l.carry(client, target)
		}
	}()
	return l
}

func (l *link) carry(client net.Conn, target string) {
	server, err := net.Dial("tcp", target)
	if err != nil {
		_ = client.Close()
		return
	}
	var budget atomic.Int64
	budget.Store(math.MaxInt64)
	l.mu.Lock()
	l.budgets, l.ends = append(l.budgets, &budget), append(l.ends, client, server)
	l.mu.Unlock()
	go func() {
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	for buffer := make([]byte, 4096); ; {
		n, err := client.Read(buffer)
		if err != nil {
			_ = server.Close()
			return
		}
		if budget.Add(-int64(n)) < 0 {
			select {
			case l.silenced <- struct{}{}:
			default:
			}
			return
		}
		_, _ = server.Write(buffer[:n]) // A failure shows in the copy.
	}
}

// silenceAfter lets each open connection send so many more bytes. Later connections work.
func (l *link) silenceAfter(t *testing.T, bytes int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, budget := range l.budgets {
		budget.Store(bytes)
	}
	ends := l.ends
	t.Cleanup(func() {
		for _, end := range ends {
			_ = end.Close()
		}
	})
}

func serve(t *testing.T, d sqlstore.Database) *sqlstore.Store {
	t.Helper()
	store, err := sqlstore.Open(t.Context(), d, time.Hour, sqltest.Env(t))
	sqltest.Must(t, err)
	t.Cleanup(store.Close)
	return store
}

// The frozen host stops in the middle of its batch, where no time-out of the server's applies.
func frozenWriter(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	link := newLink(t, settings)
	frozen := connectWithin(t, link.settings, limits{stall: time.Hour, answer: time.Hour})
	waiting := connect(t, settings)
	waiting.limits.stall = 200 * time.Millisecond
	link.silenceAfter(t, 256<<10)
	go func() {
		_ = frozen.Write(t.Context(), sqlstore.Transaction{Decide: func() ([]sqlstore.Statement, error) {
			return []sqlstore.Statement{sqlstore.Exec("SELECT length($1::bytea)", make([]byte, 1<<20))}, nil
		}})
	}()
	<-link.silenced
	sqltest.Create(t, serve(t, waiting), "k")
}

func silentLink(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	link := newLink(t, settings)
	d := connect(t, link.settings)
	d.limits.answer = 500 * time.Millisecond
	link.silenceAfter(t, 0)
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	for err := storage.ErrUnavailable; err != nil; err = d.Read(ctx, sqlstore.Exec("SELECT")) {
		if ctx.Err() != nil || !errors.Is(err, storage.ErrUnavailable) {
			t.Fatalf("reading over a link that had gone silent: %v", err)
		}
	}
	if len(link.silenced) == 0 {
		t.Error("no read met the silent connection")
	}
}

// A session that has turned read-only stands for a primary that has been fenced off.
func failover(t *testing.T, _ *postgrestest.Server, settings config.Config) {
	d := connect(t, settings)
	var sessions []func()
	for range d.pool.Config().MaxConns {
		connection, err := d.pool.Acquire(t.Context())
		sqltest.Must(t, err)
		_, err = connection.Exec(t.Context(), "SET default_transaction_read_only = on")
		sqltest.Must(t, err)
		sessions = append(sessions, connection.Release)
	}
	for _, release := range sessions {
		release()
	}
	if err := d.Write(t.Context(), sqlstore.Transaction{}); !errors.Is(err, storage.ErrUnavailable) {
		t.Fatalf("a write on the old primary: %v", err)
	}
	var readOnly string
	sqltest.Must(t, d.Read(t.Context(), sqlstore.Exec("SHOW transaction_read_only").Into(&readOnly)))
	if readOnly != "off" {
		t.Error("reads still go to the old primary")
	}
	sqltest.Create(t, serve(t, d), "k")
}
