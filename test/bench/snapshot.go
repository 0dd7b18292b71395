package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/bulkhead-project/bulkhead/plugins/storage-postgres/postgrestest"
	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

const (
	snapshotCommits = 10_000
	// snapshotFactor bounds what an open snapshot may do to the time of a write.
	snapshotFactor = 1.5
)

// renewer is a Bulkhead on a database of its own, with a client that renews one Lease: the worst case.
type renewer struct {
	dsn    string
	server *instance
	client *client
	lease  *coordinationv1.Lease
}

func startRenewer(ctx context.Context, database *postgrestest.Server) (r renewer, err error) {
	if r.dsn, err = database.NewDatabase(); err != nil {
		return r, err
	}
	storage := "plugins.storage={use: storage-postgres, config: {dsn: " + strconv.Quote(r.dsn) + "}}"
	if r.server, err = launcher(harness.Options{Set: []string{storage}})(); err != nil {
		return r, err
	}
	if r.client, err = newClient(ctx, r.server); err != nil {
		return r, errors.Join(err, r.server.close())
	}
	r.lease = newLease(0)
	return r, nil
}

// measureSnapshot compares two hosts on one PostgreSQL, of which one has a snapshot held on its database.
func measureSnapshot(ctx context.Context, o options) (err error) {
	database, err := postgrestest.Launch()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, database.Close()) }()
	var sides [2]renewer
	for i := range sides {
		if sides[i], err = startRenewer(ctx, database); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, sides[i].server.close()) }()
	}
	release, err := database.HoldSnapshot(sides[1].dsn)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, release()) }()

	b, found := bench{scale: o.scale}, findings{trial: o.scale < 1}
	commits := b.scaled(snapshotCommits)
	progress("making %d commits on each side", commits)
	if _, err := renewInTurn(ctx, sides, commits); err != nil {
		return err
	}
	took, err := renewInTurn(ctx, sides, b.scaled(1000))
	if err != nil {
		return err
	}
	name, factor := fmt.Sprintf("Renew one Lease after %d commits, 1 client", commits), took[1]/took[0]
	t := newTable("Measure", "No snapshot", "An open snapshot", "Growth", "At most")
	t.add(name, number(took[0])+" ms", number(took[1])+" ms", found.cost(name, number(factor), factor > snapshotFactor),
		fmt.Sprint(snapshotFactor))
	found.add(t.String())
	return found.print()
}

// renewInTurn returns each side's median, in milliseconds. They alternate, so that both meet the same noise.
func renewInTurn(ctx context.Context, sides [2]renewer, count int) (medians [2]float64, err error) {
	var took [2][]float64
	for range count {
		for i, side := range sides {
			began := time.Now()
			if err := side.client.renew(ctx, side.lease); err != nil {
				return medians, err
			}
			took[i] = append(took[i], millis(time.Since(began)))
		}
	}
	return [2]float64{median(took[0]), median(took[1])}, nil
}
