package frontproxy

import (
	"context"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/retry"
)

const (
	namespace     = "kube-system"
	configMaps    = "/api/v1/namespaces/" + namespace + "/configmaps"
	configMapName = "extension-apiserver-authentication"
)

// Publisher keeps the ConfigMap from which extension servers learn whom to trust. It adds to what
// is there, because each host that shares the store has authorities of its own.
type Publisher struct {
	client   *kube.Client
	identity *Identity
	mirror   *kube.Mirror[*api.ConfigMap]
	queue    *kube.Queue[string]

	mutex     sync.Mutex
	clientCAs []byte
}

// NewPublisher starts nothing. It comes before the identity's first use.
func NewPublisher(client *kube.Client, identity *Identity, logger hclog.Logger) *Publisher {
	p := &Publisher{client: client, identity: identity}
	named := kube.Collection{Path: configMaps, FieldSelector: "metadata.name=" + configMapName}
	p.mirror = kube.NewMirror(client, named,
		kube.MirrorOptions[*api.ConfigMap]{Unreadable: kube.StandInForUnreadable, Logger: logger})
	p.queue = kube.NewQueue(p.reconcile, kube.QueueOptions{Logger: logger})
	p.mirror.OnChange(func(_, _ *api.ConfigMap) { p.queue.Add(configMapName) })
	identity.onNewAuthority = func() { p.queue.Add(configMapName) }
	return p
}

// SetClientCAs gives the host's authorities. Its first call comes before Run.
func (p *Publisher) SetClientCAs(clientCAs []byte) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.clientCAs = clientCAs
	p.queue.Add(configMapName)
}

// Run keeps the ConfigMap right until ctx ends.
func (p *Publisher) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { p.mirror.Run(ctx) })
	if given := p.identity.given; given != nil && given.CAFile != "" {
		running.Go(func() { p.followAuthority(ctx) })
	}
	if p.mirror.Await(ctx) == nil {
		p.queue.Run(ctx)
	}
}

// followAuthority publishes a new CA, since extension servers would refuse the certificate that it signs.
func (p *Publisher) followAuthority(ctx context.Context) {
	for retry.Sleep(ctx, time.Second) {
		if p.identity.renewAuthority() {
			p.queue.Add(configMapName)
		}
	}
}

// Settle returns when Run has put the ConfigMap right.
func (p *Publisher) Settle(ctx context.Context) error {
	if err := p.mirror.Await(ctx); err != nil {
		return err
	}
	return p.queue.Settle(ctx)
}

func (p *Publisher) reconcile(ctx context.Context, name string) error {
	current := p.mirror.Get(namespace, name)
	if current == nil {
		first := api.ConfigMap{Metadata: kube.Metadata{Name: name}, Data: p.merged(nil)}
		return api.Create(ctx, p.client, configMaps, first)
	}
	data := p.merged(current.Data)
	if maps.Equal(data, current.Data) {
		return nil
	}
	changes := map[string]any{"data": data}
	return kube.IgnoreOvertaken(api.Patch(ctx, p.client, configMaps+"/"+name, current.Metadata, changes))
}

func (p *Publisher) merged(existing map[string]string) map[string]string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	data := map[string]string{}
	maps.Copy(data, existing)
	for key, authorities := range map[string][]byte{
		"client-ca-file":               p.clientCAs,
		"requestheader-client-ca-file": p.identity.Authority(),
	} {
		if len(authorities) > 0 {
			data[key] = joinBundles(p.identity.now(), []byte(data[key]), authorities)
		}
	}
	for key, value := range map[string]string{
		"requestheader-username-headers":     userHeader,
		"requestheader-uid-headers":          uidHeader,
		"requestheader-group-headers":        groupHeader,
		"requestheader-extra-headers-prefix": extraPrefix,
		"requestheader-allowed-names":        p.identity.name(),
	} {
		data[key] = withMember(data[key], value)
	}
	return data
}

// withMember adds to a list in JSON.
func withMember(list, member string) string {
	var members []string
	if json.Unmarshal([]byte(list), &members) != nil {
		members = nil // No extension server can read it either.
	}
	if slices.Contains(members, member) {
		return list
	}
	encoded, _ := json.Marshal(append(members, member)) // Strings always encode.
	return string(encoded)
}

// joinBundles keeps each certificate once, in order, unless it has expired or can't be read.
func joinBundles(now time.Time, bundles ...[]byte) string {
	var joined []byte
	seen := map[string]bool{}
	for _, bundle := range bundles {
		for block, more := pem.Decode(bundle); block != nil; block, more = pem.Decode(more) {
			cert, err := x509.ParseCertificate(block.Bytes)
			// The margin keeps two hosts whose clocks differ from undoing each other's writes.
			if err == nil && !seen[string(cert.Raw)] && now.Before(cert.NotAfter.Add(backdate)) {
				seen[string(cert.Raw)] = true
				joined = append(joined, encodeCertificate(cert.Raw)...)
			}
		}
	}
	return string(joined)
}
