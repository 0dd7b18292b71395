package sealing

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/apis/apiserver"
	apiserverv1 "k8s.io/apiserver/pkg/apis/apiserver/v1"
	"k8s.io/apiserver/pkg/apis/apiserver/validation"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// likeAKey matches the base64 of 16 bytes or more. A parser quotes what it stumbles on.
var likeAKey = regexp.MustCompile(`[A-Za-z0-9+/]{22}==|[A-Za-z0-9+/]{32,}=*`)

// Read checks the settings' EncryptionConfiguration, if they name one. It calls no provider.
func Read(settings config.Encryption) (*Providers, error) {
	p := &Providers{path: settings.ConfigFile, reloads: settings.AutomaticReload, lost: settings.LostKeys}
	if p.path == "" {
		return p, nil
	}
	content, err := os.ReadFile(p.path)
	if err == nil {
		p.hash = HashOf(content)
		err = p.parse(content)
	}
	if err != nil {
		return nil, fmt.Errorf("encryption.configFile %s: %w", p.path, err)
	}
	return p, nil
}

// HashOf is what kube-apiserver knows a file by.
func HashOf(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func (p *Providers) parse(content []byte) error {
	file, err := decode(content)
	if err != nil {
		return err
	}
	var problems []error
	for _, problem := range validation.ValidateEncryptionConfiguration(file, p.reloads) {
		// Its own text would quote the value, which may be a provider with its keys.
		problems = append(problems, fmt.Errorf("%s: %s: %s", problem.Field, problem.Type, problem.Detail))
	}
	if len(problems) > 0 {
		return errors.Join(problems...)
	}
	p.rules = map[schema.GroupResource]*rule{}
	for _, entry := range file.Resources {
		for _, name := range entry.Resources {
			resource := schema.ParseGroupResource(name)
			wholeGroup := schema.GroupResource{Group: resource.Group, Resource: "*"}
			if p.rules[wholeGroup] != nil || p.rules[everything] != nil {
				return fmt.Errorf("resource %q is masked by an earlier wildcard; put it before that", name)
			}
			if p.rules[resource] == nil {
				p.rules[resource] = &rule{}
			}
			for _, provider := range entry.Providers {
				p.rules[resource].add(headsOf(provider))
			}
		}
	}
	return nil
}

func decode(content []byte) (*apiserver.EncryptionConfiguration, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(apiserver.AddToScheme(scheme), apiserverv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	text, err := textfile.Decode(content)
	if err == nil {
		text, err = yamlfile.ToJSON(text)
	}
	if err != nil {
		return nil, withoutKeys(err)
	}
	file, err := yamlfile.Decode[*apiserver.EncryptionConfiguration](text, scheme,
		"apiserver.config.k8s.io/v1", "EncryptionConfiguration")
	return file, withoutKeys(err)
}

func withoutKeys(err error) error {
	if err == nil {
		return nil
	}
	return errors.New(likeAKey.ReplaceAllString(err.Error(), "..."))
}

// headsOf returns those of a provider's keys, in order. That of identity is empty.
func headsOf(provider apiserver.ProviderConfiguration) (heads []string) {
	add := func(name string, keys []apiserver.Key) {
		for _, key := range keys {
			heads = append(heads, head(name, "v1", key.Name))
		}
	}
	switch {
	case provider.AESGCM != nil:
		add("aesgcm", provider.AESGCM.Keys)
	case provider.AESCBC != nil:
		add("aescbc", provider.AESCBC.Keys)
	case provider.Secretbox != nil:
		add("secretbox", provider.Secretbox.Keys)
	case provider.KMS != nil:
		return []string{head("kms", provider.KMS.APIVersion, provider.KMS.Name)}
	default:
		return []string{""}
	}
	return heads
}

// strictness sums up which resources must have no value in the clear.
func (p *Providers) strictness() string {
	var names []string
	strict := false
	for resource, r := range p.rules {
		if !slices.Contains(r.heads, "") {
			names, strict = append(names, resource.String()), true
		} else {
			names = append(names, "!"+resource.String()) // It may be an exception to a wildcard.
		}
	}
	if !strict {
		return ""
	}
	slices.Sort(names)
	return strings.Join(names, ",")
}
