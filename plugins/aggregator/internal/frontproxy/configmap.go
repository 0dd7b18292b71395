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
	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/queue"
)

const (
	configMaps    = "/api/v1/namespaces/kube-system/configmaps"
	configMapName = "extension-apiserver-authentication"
)

// Publisher keeps the ConfigMap from which extension servers learn whom to trust. It adds to what
// is there, because each host that shares the store has authorities of its own.
type Publisher struct {
	ctx      context.Context
	client   *api.Client
	identity *Identity
	mirror   *api.Mirror[api.ConfigMap]
	queue    *queue.Queue
	start    sync.Once

	mutex     sync.Mutex
	clientCAs []byte
}

// NewPublisher starts nothing. All that Publish begins ends with ctx.
func NewPublisher(ctx context.Context, client *api.Client, identity *Identity, logger hclog.Logger) *Publisher {
	p := &Publisher{ctx: ctx, client: client, identity: identity, mirror: api.NewMirror[api.ConfigMap](client, configMaps, api.Named(configMapName))}
	p.queue = queue.New(ctx, logger, p.reconcile)
	p.mirror.OnChange(func(_, _ *api.ConfigMap) { p.queue.Add(configMapName) })
	return p
}

// Publish returns when the ConfigMap is right, and goes on keeping it so. It may be called again.
func (p *Publisher) Publish(ctx context.Context, clientCAs []byte) error {
	p.mutex.Lock()
	p.clientCAs = clientCAs
	p.mutex.Unlock()
	p.start.Do(func() { go p.mirror.Run(p.ctx) })
	if err := p.mirror.Await(ctx); err != nil {
		return err
	}
	p.queue.Add(configMapName)
	return p.queue.Settle(ctx)
}

func (p *Publisher) reconcile(ctx context.Context, name string) error {
	current := p.mirror.Get(name)
	if current == nil {
		return p.client.Create(ctx, configMaps, api.ConfigMap{Metadata: api.Metadata{Name: name}, Data: p.merged(nil)})
	}
	data := p.merged(current.Data)
	if maps.Equal(data, current.Data) {
		return nil
	}
	return p.client.Patch(ctx, configMaps+"/"+name, current.Metadata, map[string]any{"data": data})
}

func (p *Publisher) merged(existing map[string]string) map[string]string {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	data := map[string]string{}
	maps.Copy(data, existing)
	for key, authorities := range map[string][]byte{"client-ca-file": p.clientCAs, "requestheader-client-ca-file": p.identity.Authority()} {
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
		for block, rest := pem.Decode(bundle); block != nil; block, rest = pem.Decode(rest) {
			// The margin keeps two hosts whose clocks differ from undoing each other's writes.
			if cert, err := x509.ParseCertificate(block.Bytes); err == nil && !seen[string(cert.Raw)] && now.Before(cert.NotAfter.Add(backdate)) {
				seen[string(cert.Raw)] = true
				joined = append(joined, encodeCertificate(cert.Raw)...)
			}
		}
	}
	return string(joined)
}
