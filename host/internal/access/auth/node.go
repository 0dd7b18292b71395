package auth

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/informers"
	certificatesinformers "k8s.io/client-go/informers/certificates/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/kubernetes/pkg/auth/nodeidentifier"
	"k8s.io/kubernetes/pkg/features"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/node"
	"k8s.io/kubernetes/plugin/pkg/auth/authorizer/rbac/bootstrappolicy"
)

// nodeAuthorizer is the Node mode. Its graph needs a copy of every Pod, so it stays empty until the
// first question about a node's access to a resource. A graph that is filling grants nothing that the
// full one would not, so only a refusal has to wait for the rest. Heartbeats never do.
type nodeAuthorizer struct {
	*node.NodeAuthorizer
	identifier nodeidentifier.NodeIdentifier
	// fill starts the informers, once. The graph is whole when all that it returns are done.
	fill func() []cache.DoneChecker
}

func newNode(informing context.Context, factory informers.SharedInformerFactory) *nodeAuthorizer {
	graph, identifier := node.NewGraph(), nodeidentifier.NewDefaultNodeIdentifier()
	return &nodeAuthorizer{
		NodeAuthorizer: node.NewAuthorizer(graph, identifier, bootstrappolicy.NodeRules()),
		identifier:     identifier,
		fill: sync.OnceValue(func() (handlers []cache.DoneChecker) {
			var requests certificatesinformers.PodCertificateRequestInformer
			if feature.DefaultFeatureGate.Enabled(features.PodCertificateRequest) {
				requests = noting(factory.Certificates().V1().PodCertificateRequests(), &handlers)
			}
			core := factory.Core().V1()
			node.AddGraphEventHandlers(graph, core.Nodes(),
				noting(core.Pods(), &handlers), noting(core.PersistentVolumes(), &handlers),
				noting(factory.Storage().V1().VolumeAttachments(), &handlers),
				noting(factory.Resource().V1().ResourceSlices(), &handlers), requests)
			factory.StartWithContext(informing)
			return handlers
		}),
	}
}

func (n *nodeAuthorizer) Authorize(
	ctx context.Context, asked authorizer.Attributes,
) (authorizer.Decision, string, error) {
	if name, _ := n.identifier.NodeIdentity(asked.GetUser()); name == "" || !asked.IsResourceRequest() {
		return n.NodeAuthorizer.Authorize(ctx, asked)
	}
	for _, handler := range n.fill() {
		if cache.IsDone(handler) {
			continue
		}
		if decision, reason, err := n.NodeAuthorizer.Authorize(ctx, asked); decision == authorizer.DecisionAllow {
			return decision, reason, err
		}
		select {
		case <-handler.Done():
		case <-ctx.Done():
			return authorizer.DecisionNoOpinion, "", fmt.Errorf("still reading what each node may see: %w", ctx.Err())
		}
	}
	return n.NodeAuthorizer.Authorize(ctx, asked)
}

func (n *nodeAuthorizer) ConditionsAwareAuthorize(
	ctx context.Context, asked authorizer.Attributes,
) authorizer.ConditionsAwareDecision {
	return authorizer.ConditionsAwareDecisionFromParts(n.Authorize(ctx, asked))
}

type informerOf[Lister any] interface {
	Informer() cache.SharedIndexInformer
	Lister() Lister
}

// noting appends to handlers each one that is added to source. The imported graph keeps its own to
// itself, and an informer is filled some time before its handlers have seen it all.
func noting[Lister any](source informerOf[Lister], handlers *[]cache.DoneChecker) informerOf[Lister] {
	return notingSource[Lister]{source, notingInformer{source.Informer(), handlers}}
}

type notingSource[Lister any] struct {
	informerOf[Lister]
	informer notingInformer
}

func (s notingSource[Lister]) Informer() cache.SharedIndexInformer { return s.informer }

type notingInformer struct {
	cache.SharedIndexInformer
	handlers *[]cache.DoneChecker
}

func (i notingInformer) AddEventHandler(
	handler cache.ResourceEventHandler,
) (cache.ResourceEventHandlerRegistration, error) {
	added, err := i.SharedIndexInformer.AddEventHandler(handler)
	if err == nil {
		*i.handlers = append(*i.handlers, added.HasSyncedChecker())
	}
	return added, err
}
