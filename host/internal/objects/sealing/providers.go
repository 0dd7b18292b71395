package sealing

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/server/options/encryptionconfig"
)

var everything = schema.GroupResource{Group: "*", Resource: "*"}

// Providers is one reading of the settings under encryption, and of their file.
type Providers struct {
	path, hash string
	reloads    bool
	lost       []string
	rules      map[schema.GroupResource]*rule

	// Start sets these.
	checks []HealthCheck
	stop   context.CancelFunc
	grace  time.Duration
}

// HealthCheck is one of kube-apiserver's checks of KMS providers, under its name there.
type HealthCheck struct {
	Name string
	Run  func(context.Context) error
}

// Start makes the transformers, and tries each KMS provider once. Unless it fails, Stop or Sealer.Use must follow.
func (p *Providers) Start(hostID string) error {
	if p.path == "" {
		return nil
	}
	running, stop := context.WithCancel(context.Background())
	loaded, err := encryptionconfig.LoadEncryptionConfig(running, p.path, p.reloads, hostID)
	switch {
	case err != nil && !p.isCurrent(), err == nil && loaded.EncryptionFileContentHash != p.hash:
		// The error would be about content that Read has not vetted, and might quote it.
		err = errors.New("it changed while it was being read, or is a pipe")
	case err == nil:
		p.stop, p.grace = stop, loaded.KMSCloseGracePeriod
		p.adopt(loaded)
		return nil
	default:
		err = withoutKeys(err)
	}
	stop()
	return fmt.Errorf("encryption.configFile %s: %w", p.path, err)
}

func (p *Providers) isCurrent() bool {
	hash, err := encryptionconfig.GetEncryptionConfigHash(p.path)
	return err == nil && hash == p.hash
}

func (p *Providers) adopt(loaded *encryptionconfig.EncryptionConfiguration) {
	for resource, r := range p.rules {
		r.transformer = encryptionconfig.StaticTransformers(loaded.Transformers).TransformerForResource(resource)
	}
	for _, check := range loaded.HealthChecks {
		run := func(ctx context.Context) error { return check.Check(new(http.Request).WithContext(ctx)) }
		p.checks = append(p.checks, HealthCheck{Name: check.Name(), Run: run})
	}
}

// Stop ends the connections to KMS providers.
func (p *Providers) Stop() {
	if p.stop != nil {
		p.stop()
	}
}

func (p *Providers) retire() { time.AfterFunc(p.grace, p.Stop) }

// Same reports whether other was read from equal settings and an equal file.
func (p *Providers) Same(other *Providers) bool {
	return p.path == other.path && p.hash == other.hash && slices.Equal(p.lost, other.lost)
}

// Healthy fails if a KMS provider does.
func (p *Providers) Healthy(ctx context.Context) error {
	for _, check := range p.checks {
		if err := check.Run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// HealthChecks are those of the providers in force.
func (s *Sealer) HealthChecks() []HealthCheck {
	checks := slices.Clone(s.Providers().checks)
	for i, check := range checks {
		checks[i].Run = func(ctx context.Context) error {
			if err := check.Run(ctx); err != nil || !s.unsure.Load() {
				return err
			}
			return errUnsure
		}
	}
	return checks
}

// ruleFor takes a name such as "deployments.apps", and prefers the most specific rule.
func (p *Providers) ruleFor(name string) *rule {
	resource := schema.ParseGroupResource(name)
	for _, candidate := range [...]schema.GroupResource{resource, {Group: resource.Group, Resource: "*"}, everything} {
		if r := p.rules[candidate]; r != nil {
			return r
		}
	}
	return nil
}

func (p *Providers) isLost(value []byte) bool { return slices.Contains(p.lost, labelOf(value)) }
