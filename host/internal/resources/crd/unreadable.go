package crd

import (
	"strings"

	apidiscoveryv2 "k8s.io/api/apidiscovery/v2"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// unknownVersion is listed as stale for a definition whose versions were never seen. It tells
// clients that the group is incomplete, and hides none of the group's other resources from them.
const unknownVersion = "unreadable"

// standIn takes the place of an unreadable definition, whose objects may well exist. It
// keeps the last readable form's names and place in discovery. It is nil for a name that no request
// can lead to.
func (s *Service) standIn(name string, cause error) *definition {
	if old := s.byName[name]; old != nil {
		kept := *old
		kept.unreadable = cause
		return &kept
	}
	plural, group, _ := strings.Cut(name, ".")
	if !strings.Contains(group, ".") {
		return nil
	}
	names := apiextensions.CustomResourceDefinitionNames{Plural: plural}
	d := &definition{
		CustomResourceDefinition: &apiextensions.CustomResourceDefinition{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec:       apiextensions.CustomResourceDefinitionSpec{Group: group, Names: names},
			Status: apiextensions.CustomResourceDefinitionStatus{
				AcceptedNames: names, Conditions: []condition{{Type: apiextensions.Established, Status: yes}},
			},
		},
		versions: []version{{name: unknownVersion, served: true}}, unreadable: cause,
	}
	d.serving = s.newServing(d, func() (*apiextensions.CustomResourceDefinition, error) { return nil, cause })
	return d
}

// incomplete returns why not all of a group's versions are known, or nil. g may be nil.
func (g *group) incomplete() error {
	if g != nil {
		for _, d := range g.published[unknownVersion] {
			if d.unreadable != nil {
				return d.unreadable
			}
		}
	}
	return nil
}

func (s *Service) incomplete(group string) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.groups[group].incomplete()
}

func staleVersion() apidiscoveryv2.APIVersionDiscovery {
	return apidiscoveryv2.APIVersionDiscovery{
		Version: unknownVersion, Freshness: apidiscoveryv2.DiscoveryFreshnessStale,
	}
}
