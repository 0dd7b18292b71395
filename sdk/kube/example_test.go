package kube_test

import (
	"cmp"
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/worker"
)

type Namespace struct {
	kube.Metadata `json:"metadata"`
}

// This plugin gives the label team=none to each namespace that names no team.
func Example() {
	start := func(_ context.Context, env plugin.Env, _ struct{}) (plugin.Instance[worker.None], error) {
		client := kube.NewClient(env.API, "teams")
		namespaces := kube.NewMirror(client,
			kube.Collection{Path: "/api/v1/namespaces", MetadataOnly: true},
			kube.MirrorOptions[*Namespace]{Unreadable: kube.OmitUnreadable, Logger: env.Logger})

		queue := kube.NewQueue(func(ctx context.Context, name string) error {
			seen := namespaces.Get("", name)
			if seen == nil || seen.Labels["team"] != "" {
				return nil
			}
			patch := kube.Metadata{ResourceVersion: seen.ResourceVersion, Labels: map[string]string{"team": "none"}}
			return kube.IgnoreOvertaken(client.Patch(ctx, "/api/v1/namespaces/"+name, Namespace{patch}))
		}, kube.QueueOptions{Logger: env.Logger})
		namespaces.OnChange(func(before, after *Namespace) { queue.Add(cmp.Or(after, before).Name) })

		return plugin.Instance[worker.None]{Tasks: []plugin.Task{kube.Task("label", namespaces.Run, queue.Run)}}, nil
	}
	worker.Serve(plugin.Definition[struct{}, worker.None]{Name: "teams", Start: start})
}
