package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// referenceAssets is where the real programs are.
func referenceAssets(string) (string, error) {
	path, err := harness.Executable("tools/kube-apiserver")
	return filepath.Dir(path), err
}

func bulkheadAssets(scratch string) (string, error) { return scratch, harness.FillAssets(scratch) }

// timeEnvtest has envtest start and stop the server, as an operator's test suite does.
func timeEnvtest(server *server, record func(sample)) (err error) {
	scratch, err := os.MkdirTemp("", "bench-assets-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	assets, err := server.assets(scratch)
	if err != nil {
		return err
	}
	log.SetLogger(logr.Discard()) // Left unset, controller-runtime prints a stack trace about it.
	environment := envtest.Environment{UseExistingCluster: new(false), ControlPlaneStartTimeout: time.Minute, ControlPlaneStopTimeout: time.Minute}
	environment.ControlPlane.GetAPIServer().Path = filepath.Join(assets, "kube-apiserver")
	environment.ControlPlane.Etcd = &envtest.Etcd{Path: filepath.Join(assets, "etcd")}
	began := time.Now()
	if _, err := environment.Start(); err != nil {
		return err
	}
	if err := environment.Stop(); err != nil {
		return err
	}
	record(sample{workload: envtestCycle, value: millis(time.Since(began))})
	return nil
}
