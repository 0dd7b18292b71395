package main

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"
)

// suite is the workloads that share one server.
type suite struct {
	name string
	run  func(*bench) error
	// alone takes the place of run in a suite that starts the server itself.
	alone func(*server, func(sample)) error
}

var suites = []suite{
	{name: "pods", run: podSuite}, {name: "leases", run: leaseSuite}, {name: "watch", run: watchSuite},
	{name: "services", run: serviceSuite}, {name: "secrets", run: secretSuite}, {name: "crds", run: crdSuite},
	{name: "envtest", alone: timeEnvtest},
}

const manyClients = 32

func podSuite(b *bench) error {
	count := b.scaled(10_000)
	get := func(index int) request { return readPod(index % count) }
	list := func(query, media string, want int) func(int) request {
		return func(int) request { return listPods(query, media, want) }
	}
	err := b.measure(
		b.requests(createPod, manyClients, count, postPod),
		b.requests(patchPod, manyClients, b.scaled(3000), func(index int) request { return annotatePod(index, fmt.Sprint("note-", index)) }),
		b.requests(getPod, manyClients, 2*count, get),
		b.requests(getPodAlone, 1, b.scaled(2000), get),
		b.requests(firstList, 1, 1, list("", asJSON, count)),
		b.requests(listJSON, 2, 10, list("", asJSON, count)),
		b.requests(listProtobuf, 2, 20, list("", asProtobuf, count)),
		b.requests(listByLabel, 8, b.scaled(600), list("?labelSelector=shard%3D0", asProtobuf, (count+shards-1)/shards)),
	)
	if err == nil {
		err = b.memory(podMemory)
	}
	if err != nil {
		return err
	}
	return b.measure(b.requests(applyPod, manyClients, b.scaled(1500), func(index int) request { return applyPodLabel(index, fmt.Sprint("applied-", index)) }))
}

func watchSuite(b *bench) error {
	events := b.scaled(1000)
	ctx, cancel := context.WithCancel(b.ctx)
	defer cancel()
	var watchers errgroup.Group
	for range b.scaled(500) {
		response, err := b.client.open(ctx, request{method: http.MethodGet, path: configMaps + "?watch=true&resourceVersion=0", media: asProtobuf})
		if err != nil {
			return err
		}
		watchers.Go(func() error {
			defer response.Body.Close()
			return awaitEvents(response.Body, "ADDED", events)
		})
	}
	writes := b.requests(fanOut, 8, events, postConfigMap)
	return b.measure(load{fanOut, 1, 1, func(ctx context.Context, _ int) error {
		if _, err := writes.run(ctx); err != nil {
			return err
		}
		return watchers.Wait()
	}})
}

func serviceSuite(b *bench) error {
	const nodePorts = 2500
	return b.measure(b.requests(createService, manyClients, min(b.scaled(1500), nodePorts), postService))
}

// secretSuite gives kube-apiserver no encryption, which its cache would spare the lists anyway.
func secretSuite(b *bench) error {
	releases := b.scaled(100)
	if _, err := b.requests(listReleases, 8, releases*releaseVersions, postRelease).run(b.ctx); err != nil {
		return err
	}
	return b.measure(b.requests(listReleases, 8, b.scaled(3000), func(index int) request { return listRelease(index % releases) }))
}

func crdSuite(b *bench) error {
	err := b.measure(load{installCRDs, 8, b.scaled(500), func(ctx context.Context, kind int) error {
		return b.client.checkAll(ctx, postDefinition(kind), postCustom(kind, 0))
	}})
	if err == nil {
		err = b.memory(crdMemory)
	}
	if err != nil {
		return err
	}
	return b.measure(
		b.requests(createCustom, manyClients, b.scaled(3000), func(index int) request { return postCustom(0, index+1) }),
		b.requests(patchCustom, manyClients, b.scaled(3000), func(index int) request { return mergeCustom(0, index+1) }),
	)
}
