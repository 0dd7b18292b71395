package main

import (
	"context"
	"errors"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// compareWithKine has both servers on a SQLite file. Bulkhead's only target there is to be no worse.
func compareWithKine(ctx context.Context, o options) error {
	onSQLite := onBackend("storage-sqlite")
	onSQLite.name = "Bulkhead on SQLite"
	return comparePair(ctx, o, &report{peer: &server{name: "kube-apiserver on kine", launch: launchOnKine}, ours: onSQLite})
}

func launchOnKine() (*instance, error) {
	kine, err := harness.LaunchKine()
	if err != nil {
		return nil, err
	}
	reference, err := harness.LaunchReference(harness.ReferenceOptions{Etcd: kine})
	if err != nil {
		return nil, errors.Join(err, kine.Close())
	}
	closeBoth := func() error { return errors.Join(reference.Close(), kine.Close()) }
	return &instance{reference.Endpoint, time.Now(), []process{{"kube-apiserver", reference.PID()}, {"kine", kine.PID()}}, closeBoth}, nil
}
