// Package connect serves the subresources that lead out of the server: to a kubelet, or to a pod.
package connect

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	genericrest "k8s.io/apiserver/pkg/registry/generic/rest"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/pkg/apis/core"
	"k8s.io/kubernetes/pkg/apis/core/validation"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/pkg/kubelet/client"
	"k8s.io/kubernetes/pkg/registry/core/pod"
)

// Logs serves pods/log.
type Logs struct {
	Pods     rest.Getter
	Kubelets client.ConnectionInfoGetter
}

// NewOptions implements catalog.Streamer.
func (Logs) NewOptions() runtime.Object { return &core.PodLogOptions{} }

// Stream implements catalog.Streamer. A pod that is on no node yet has an empty stream.
func (l Logs) Stream(ctx context.Context, name string, object runtime.Object) (rest.ResourceStreamer, error) {
	options := object.(*core.PodLogOptions)
	splitStreams := feature.DefaultFeatureGate.Enabled(features.PodLogsQuerySplitStreams)
	if problems := validation.ValidatePodLogOptions(options, splitStreams); len(problems) > 0 {
		return nil, apierrors.NewInvalid(core.Kind("PodLogOptions"), name, problems)
	}
	location, transport, err := pod.LogLocation(ctx, l.Pods, l.Kubelets, name, options)
	if err != nil {
		return nil, err
	}
	return &genericrest.LocationStreamer{
		Location: location, Transport: transport, ContentType: "text/plain", Flush: options.Follow,
		ResponseChecker: genericrest.NewGenericHttpResponseChecker(core.Resource("pods/log"), name),
		// A kubelet must not be able to send the server, with its certificate, somewhere else.
		RedirectChecker: genericrest.PreventRedirects,
	}, nil
}
