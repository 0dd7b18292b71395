// Package api holds the plugin's view of the Kubernetes API. Its types have only the fields that the
// plugin reads, so a CRD's schema is never kept, and no scheme is linked or filled at each start.
package api

import (
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// Collections.
const (
	APIServices = "/apis/apiregistration.k8s.io/v1/apiservices"
	CRDs        = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

// AutoManagedLabel marks an APIService that the plugin keeps.
const AutoManagedLabel = "kube-aggregator.kubernetes.io/automanaged"

// APIService says who serves a group version.
type APIService struct {
	kube.Metadata `json:"metadata"`
	Spec          APIServiceSpec `json:"spec"`
	Status        struct {
		Conditions []Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

// Unreadable is true of the host's stand-in for a stored value that can't be decoded.
func (s *APIService) Unreadable() bool { return kube.UnreadableCause(s.UID, s.Annotations) != "" }

// APIServiceSpec is comparable.
type APIServiceSpec struct {
	Group           string `json:"group,omitempty"`
	Version         string `json:"version"`
	GroupPriority   int32  `json:"groupPriorityMinimum"`
	VersionPriority int32  `json:"versionPriority"`
	// Service is zero for an API that the host serves itself.
	Service ServiceReference `json:"service,omitzero"`
	// CABundle is PEM, in base64.
	CABundle string `json:"caBundle,omitempty"`
	Insecure bool   `json:"insecureSkipTLSVerify,omitempty"`
}

// Local reports whether the host serves the API itself.
func (s APIServiceSpec) Local() bool { return s.Service == ServiceReference{} }

// API returns the group version and its priorities.
func (s APIServiceSpec) API() delegate.API {
	return delegate.API{
		Group: s.Group, Version: s.Version, GroupPriority: s.GroupPriority, VersionPriority: s.VersionPriority,
	}
}

// ServiceReference names a Service's port.
type ServiceReference struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Port      int    `json:"port"`
}

// Condition is one of an APIService's.
type Condition struct {
	Type    string    `json:"type"`
	Status  string    `json:"status"`
	Since   time.Time `json:"lastTransitionTime,omitzero"`
	Reason  string    `json:"reason,omitempty"`
	Message string    `json:"message,omitempty"`
}

// CRD is a CustomResourceDefinition.
type CRD struct {
	kube.Metadata `json:"metadata"`
	Spec          struct {
		Group    string `json:"group"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
	} `json:"spec"`
}

// Service is a core Service.
type Service struct {
	kube.Metadata `json:"metadata"`
	Spec          struct {
		Type         string   `json:"type"`
		ClusterIP    string   `json:"clusterIP"`
		ExternalName string   `json:"externalName"`
		IPFamilies   []string `json:"ipFamilies"`
		Ports        []Port   `json:"ports"`
	} `json:"spec"`
}

// Port is a Service's or an EndpointSlice's.
type Port struct {
	Name string `json:"name"`
	Port int    `json:"port"`
}

// EndpointSlice is a part of a Service's endpoints.
type EndpointSlice struct {
	kube.Metadata `json:"metadata"`
	AddressType   string `json:"addressType"`
	Ports         []Port `json:"ports"`
	Endpoints     []struct {
		Addresses  []string `json:"addresses"`
		Conditions struct {
			// Ready counts as true when it is absent.
			Ready *bool `json:"ready"`
		} `json:"conditions"`
	} `json:"endpoints"`
}

// ConfigMap is a core ConfigMap.
type ConfigMap struct {
	kube.Metadata `json:"metadata"`
	Data          map[string]string `json:"data"`
}
