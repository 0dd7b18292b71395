package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	channel = "bulkhead"
	// After so long a silence the connection is tested, since one that the network drops says nothing.
	silence = 15 * time.Second
	redial  = 250 * time.Millisecond
)

// listen calls wake whenever another process may have written, until ctx ends.
func (d *database) listen(ctx context.Context, wake func()) {
	lost := false
	for {
		err := d.hear(ctx, wake, func() {
			if lost {
				d.logger.Info("hearing of other hosts' writes again")
			}
			lost = false
		})
		if ctx.Err() == nil && !lost {
			d.logger.Warn("lost the connection that tells of other hosts' writes; polling until it is back",
				"error", err)
		}
		lost = true
		if !retry.Sleep(ctx, redial) {
			return
		}
	}
}

// hear lasts as long as one connection does.
func (d *database) hear(ctx context.Context, wake, connected func()) error {
	connection, err := pgx.ConnectConfig(ctx, d.pool.Config().ConnConfig)
	if err != nil {
		return err
	}
	defer func() { _ = bounded(context.WithoutCancel(ctx), time.Second, connection.Close) }()
	// Listening twice changes nothing, so this is the test of the connection too.
	subscribe := func(ctx context.Context) error {
		_, err := connection.Exec(ctx, "LISTEN "+channel+";"+markSQL)
		return err
	}
	if err := bounded(ctx, connectTimeout, subscribe); err != nil {
		return err
	}
	connected()
	wake() // Nothing told of the writes before this moment.
	for ctx.Err() == nil {
		err := bounded(ctx, silence, func(ctx context.Context) error {
			notification, err := connection.WaitForNotification(ctx)
			if err == nil && notification.Payload != d.name {
				wake()
			}
			return err
		})
		if err != nil && (connection.IsClosed() || bounded(ctx, connectTimeout, subscribe) != nil) {
			return err
		}
	}
	return ctx.Err()
}

func bounded(ctx context.Context, limit time.Duration, call func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return call(ctx)
}
