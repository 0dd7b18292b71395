package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

const (
	livePods = 200
	// Pods and Services take their names from a ring. The host's memo keeps what a deleted object
	// looked like for 10 minutes, so with ever new names it would still be filling at a soak's end.
	podNames, serviceNames = 600, 100
)

// activity is one kind of traffic, done at a steady pace by one client.
type activity struct {
	name  string
	every time.Duration
	step  func(ctx context.Context, index int) error
	done  int
}

type traffic []*activity

// newTraffic creates the Pods that the traffic begins with.
func newTraffic(ctx context.Context, c *client) (traffic, error) {
	for index := range livePods {
		if err := c.check(ctx, postPod(index)); err != nil {
			return nil, err
		}
	}
	send := func(build func(index int) []request) func(context.Context, int) error {
		return func(ctx context.Context, index int) error { return c.checkAll(ctx, build(index)...) }
	}
	lease := newLease(0)
	return traffic{
		{name: "Create, patch and get a Pod, and delete an old one", every: 200 * time.Millisecond, step: send(func(index int) []request {
			fresh := (index + livePods) % podNames
			return []request{postPod(fresh), annotatePod(fresh, fmt.Sprint("note-", index)), readPod(fresh), remove(podPath(index % podNames))}
		})},
		{name: "List Pods: all, by label, and a page", every: time.Second, step: send(func(index int) []request {
			return []request{listPods("", asProtobuf, 0), listPods(fmt.Sprint("?labelSelector=shard%3D", index%shards), asJSON, 0), listPods("?limit=50", asJSON, 50)}
		})},
		{name: "Watch Pods, and leave at the first change", every: 500 * time.Millisecond, step: c.glance},
		{name: "The same on a new connection, which is then cut", every: time.Second, step: func(ctx context.Context, index int) error {
			var own connections
			defer own.cut()
			stranger, err := connect(c.endpoint, c.token, own.dial)
			if err != nil {
				return err
			}
			return stranger.glance(ctx, index)
		}},
		{name: "Watch Pods until the server ends it", every: 2500 * time.Millisecond, step: send(func(int) []request {
			return []request{{method: http.MethodGet, path: pods + "?watch=true&timeoutSeconds=2", marker: "ADDED"}}
		})},
		{name: "Renew a Lease", every: 200 * time.Millisecond, step: func(ctx context.Context, _ int) error { return c.renew(ctx, lease) }},
		{name: "Record an Event", every: 200 * time.Millisecond, step: send(func(index int) []request { return []request{postEvent(index)} })},
		{name: "Create and delete a NodePort Service", every: 500 * time.Millisecond, step: send(func(index int) []request {
			index %= serviceNames
			return []request{postService(index), remove(fmt.Sprint(services, "/service-", index))}
		})},
		// These two come in bursts. Their periods keep them from falling into step with the readings.
		{name: "Install a new CRD, create and list an object, and remove the CRD", every: 7 * time.Second, step: send(func(kind int) []request {
			return []request{postDefinition(kind), postCustom(kind, 0), {method: http.MethodGet, path: customPath(kind), marker: `"object-0"`, count: 1},
				remove(fmt.Sprintf("%s/kind%ds.%s", definitions, kind, customGroup(kind)))}
		})},
		{name: "Create a namespace, and delete it once it is furnished", every: 11 * time.Second, step: send(func(index int) []request {
			name := fmt.Sprint("passing-", index)
			return []request{
				{method: http.MethodPost, path: "/api/v1/namespaces", body: fmt.Appendf(nil, `{"metadata":{"name":%q}}`, name), marker: "Active"},
				{method: http.MethodGet, path: "/api/v1/namespaces/" + name + "/serviceaccounts/default", retryOn: http.StatusNotFound, marker: name},
				remove("/api/v1/namespaces/" + name),
			}
		})},
	}, nil
}

// glance watches Pods, with a selector that varies, until one changes.
func (c *client) glance(ctx context.Context, index int) error {
	response, err := c.open(ctx, request{method: http.MethodGet, path: fmt.Sprint(pods, "?watch=true&resourceVersion=0&labelSelector=shard!%3D", index%shards), media: asProtobuf})
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if seen, err := countMarkers(response.Body, "MODIFIED", 1); seen == 0 {
		return errors.Join(errors.New("the watch ended before any change"), err)
	}
	return nil
}

func remove(path string) request {
	return request{method: http.MethodDelete, path: path, marker: `"uid"`}
}

func postEvent(index int) request {
	return request{method: http.MethodPost, path: core + "/events", marker: `"uid"`, body: fmt.Appendf(nil,
		`{"metadata":{"name":"event-%d"},"involvedObject":{"kind":"Pod","namespace":%q,"name":%q},"reason":"Pulled","message":"The image is present."}`,
		index, namespace, podName(index%podNames))}
}

// start runs the activities until ctx ends. The first failure goes to fail.
func (t traffic) start(ctx context.Context, fail func(error)) (wait func()) {
	var running sync.WaitGroup
	for _, a := range t {
		running.Go(func() {
			for ticks := time.Tick(a.every); ctx.Err() == nil; {
				if err := a.step(ctx, a.done); err != nil {
					fail(fmt.Errorf("%s: %w", a.name, err))
					return
				}
				a.done++
				select {
				case <-ticks:
				case <-ctx.Done():
				}
			}
		})
	}
	return running.Wait
}
