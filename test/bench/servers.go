package main

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// server is one side of a comparison.
type server struct {
	name   string
	launch func() (*instance, error)
	// profileFolder is empty for a server that is not profiled.
	profileFolder string
	// onlySuite, if set, is the one suite that it runs.
	onlySuite string
	// assets returns a folder for envtest, and may fill scratch to make one.
	assets func(scratch string) (string, error)
	// prepare, if set, starts what the server needs, untimed, and gives the launch to use instead.
	prepare func() (launch func() (*instance, error), release func() error, err error)
}

var (
	peer            = &server{name: "kube-apiserver", launch: launchReference, assets: referenceAssets}
	bulkhead        = &server{name: "Bulkhead", profileFolder: "bulkhead", launch: launcher(harness.Options{}), assets: bulkheadAssets}
	withControllers = &server{name: "Bulkhead with controllers", profileFolder: "controllers", launch: launcher(harness.Options{Controllers: true}), onlySuite: "pods"}
)

func (s *server) runs(suite suite) bool {
	return (suite.alone == nil || s.assets != nil) && (s.onlySuite == "" || s.onlySuite == suite.name)
}

// instance is a running server and all the processes that it consists of.
type instance struct {
	endpoint  harness.Endpoint
	readyAt   time.Time
	processes []process
	close     func() error
}

func launchReference() (*instance, error) {
	reference, err := harness.LaunchReference(harness.ReferenceOptions{})
	if err != nil {
		return nil, err
	}
	return &instance{reference.Endpoint, time.Now(), []process{{"kube-apiserver", reference.PID()}, {"etcd", reference.Etcd.PID()}}, reference.Close}, nil
}

func launcher(options harness.Options) func() (*instance, error) {
	return func() (*instance, error) {
		running, err := harness.LaunchBulkhead(options)
		if err != nil {
			return nil, err
		}
		found, err := instanceOf(running)
		if err != nil {
			return nil, errors.Join(err, running.Close())
		}
		return found, nil
	}
}

// instanceOf names each plugin of a Bulkhead that has just become ready by its key in the settings.
func instanceOf(running *harness.Bulkhead) (*instance, error) {
	found := &instance{endpoint: running.Endpoint, readyAt: time.Now(), close: running.Close}
	plugins, err := running.PluginPIDs()
	for folder, pid := range plugins {
		key, _, _ := strings.Cut(folder, "-")
		found.processes = append(found.processes, process{key, pid})
	}
	slices.SortFunc(found.processes, func(a, b process) int { return cmp.Compare(a.name, b.name) })
	found.processes = slices.Insert(found.processes, 0, process{hostProcess, running.PID()})
	return found, err
}

func (i *instance) has(name string) bool {
	return slices.ContainsFunc(i.processes, func(p process) bool { return p.name == name })
}
