package main

import (
	"context"
	"fmt"
	"net/http"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
)

// suite is the workloads that share one server.
type suite struct {
	name string
	run  func(*bench) error
	// alone takes the place of run in a suite that starts the server itself.
	alone func(server, func(sample)) error
}

var suites = []suite{
	{name: "pods", run: podSuite}, {name: "watch", run: watchSuite}, {name: "services", run: serviceSuite}, {name: "crds", run: crdSuite},
	{name: "envtest", alone: timeEnvtest},
}

const manyClients = 32

func podSuite(b *bench) error {
	const pods = core + "/pods"
	count := b.scaled(10_000)
	one := func(index int) string { return pods + "/" + podName(index%count) }
	get := b.requests(func(index int) request {
		return request{method: http.MethodGet, path: one(index), media: asProtobuf, marker: podName(index % count)}
	})
	list := func(query, media string, want int) func(context.Context, int) error {
		return b.requests(func(int) request {
			return request{method: http.MethodGet, path: pods + query, media: media, marker: sidecarImage, count: want}
		})
	}
	err := b.measure(
		load{"Create a Pod, protobuf, 32 clients", perSecond, manyClients, count, b.requests(func(index int) request {
			return request{method: http.MethodPost, path: pods, media: asProtobuf, body: protobuf(pod(index)), marker: "Pending"}
		})},
		load{"Strategic patch of a Pod, 32 clients", perSecond, manyClients, b.scaled(3000), b.requests(func(index int) request {
			note := fmt.Sprint("note-", index)
			return request{method: http.MethodPatch, path: one(index), media: asProtobuf, bodyType: string(types.StrategicMergePatchType),
				body: fmt.Appendf(nil, `{"metadata":{"annotations":{"note":%q}}}`, note), marker: note}
		})},
		load{"Get a Pod, 32 clients", perSecond, manyClients, 2 * count, get},
		load{"Get a Pod, 1 client", milliseconds, 1, b.scaled(2000), get},
		load{"List 10,000 Pods as JSON, first time", seconds, 1, 1, list("", asJSON, count)},
		load{"The same, repeated, 2 clients", perSecond, 2, 10, list("", asJSON, count)},
		load{"The same as protobuf", perSecond, 2, 20, list("", asProtobuf, count)},
		load{"List 1% of them by label, 8 clients", perSecond, 8, b.scaled(600), list("?labelSelector=shard%3D0", asProtobuf, (count+shards-1)/shards)},
	)
	if err == nil {
		err = b.memory("Memory after those")
	}
	if err != nil {
		return err
	}
	return b.measure(load{"Server-side apply to a Pod, 32 clients", perSecond, manyClients, b.scaled(1500), b.requests(func(index int) request {
		note := fmt.Sprint("applied-", index)
		return request{method: http.MethodPatch, path: one(index) + "?fieldManager=applier", bodyType: string(types.ApplyYAMLPatchType), marker: note,
			body: fmt.Appendf(nil, `{"apiVersion":"v1","kind":"Pod","metadata":{"name":%q,"labels":{"note":%q}}}`, podName(index%count), note)}
	})})
}

func watchSuite(b *bench) error {
	const configMaps = core + "/configmaps"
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
			if seen, err := countMarkers(response.Body, "ADDED", events); err != nil || seen != events {
				return fmt.Errorf("a watcher saw %d of %d events (read error: %w)", seen, events, err)
			}
			return nil
		})
	}
	writes := load{"Create a ConfigMap", perSecond, 8, events, b.requests(func(index int) request {
		return request{method: http.MethodPost, path: configMaps, media: asProtobuf, body: protobuf(configMap(index)), marker: "ConfigMap"}
	})}
	return b.measure(load{"1,000 ConfigMap events to each of 500 watchers", seconds, 1, 1, func(ctx context.Context, _ int) error {
		if _, err := writes.run(ctx); err != nil {
			return err
		}
		return watchers.Wait()
	}})
}

func serviceSuite(b *bench) error {
	return b.measure(load{"Create a NodePort Service, 32 clients", perSecond, manyClients, min(b.scaled(1500), 2500), b.requests(func(index int) request {
		body := fmt.Appendf(nil, `{"metadata":{"name":"service-%d"},"spec":{"type":"NodePort","selector":{"app":"web"},"ports":[{"port":80}]}}`, index)
		return request{method: http.MethodPost, path: core + "/services", body: body, marker: `"nodePort":3`}
	})})
}

func crdSuite(b *bench) error {
	create := func(kind, index int) request {
		return request{method: http.MethodPost, path: customPath(kind), body: customObject(kind, index), retryOn: http.StatusNotFound, marker: `"uid"`}
	}
	err := b.measure(load{"Install a 12 KB CRD and create its first object, 500 times, 8 clients", seconds, 8, b.scaled(500), func(ctx context.Context, kind int) error {
		install := request{method: http.MethodPost, path: "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", body: definition(kind), marker: `"uid"`}
		if err := b.client.check(ctx, install); err != nil {
			return err
		}
		return b.client.check(ctx, create(kind, 0))
	}})
	if err == nil {
		err = b.memory("Memory with those 500 CRDs")
	}
	if err != nil {
		return err
	}
	return b.measure(load{"Create a custom object, 32 clients", perSecond, manyClients, b.scaled(3000), b.requests(func(index int) request { return create(0, index+1) })})
}
