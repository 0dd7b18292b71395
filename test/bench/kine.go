package main

import (
	"errors"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// onSQLite is both servers on a SQLite file, the peer first.
var onSQLite = []server{
	{name: "kube-apiserver on kine", launch: launchOnKine},
	{name: "Bulkhead on SQLite", launch: func() (*instance, error) { return launchWith([]string{"plugins.storage.use=storage-sqlite"}) }},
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
	return &instance{reference.Endpoint, []int{reference.PID(), kine.PID()}, closeBoth}, nil
}
