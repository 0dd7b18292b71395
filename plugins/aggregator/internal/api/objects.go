package api

import (
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

// Collections.
const (
	APIServices = "/apis/apiregistration.k8s.io/v1/apiservices"
	CRDs        = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
)

// Object is any of this package's kinds.
type Object interface{ Meta() Metadata }

// Metadata is an object's `metadata`.
type Metadata struct {
	Name            string      `json:"name,omitempty"`
	UID             string      `json:"uid,omitempty"`
	ResourceVersion string      `json:"resourceVersion,omitempty"`
	Labels          Labels      `json:"labels,omitzero"`
	Annotations     Annotations `json:"annotations,omitzero"`
}

// Annotations are those that the plugin reads.
type Annotations struct {
	Unreadable string `json:"bulkhead.internal/unreadable"`
}

// Unreadable is true of the host's stand-in for a stored value that can't be decoded. No client can
// forge one, as all real objects have a UID.
func (m Metadata) Unreadable() bool { return m.UID == "" && m.Annotations.Unreadable != "" }

// Meta implements Object.
func (m Metadata) Meta() Metadata { return m }

// Labels are those that the plugin reads.
type Labels struct {
	AutoManaged string `json:"kube-aggregator.kubernetes.io/automanaged"`
}

// APIService says who serves a group version.
type APIService struct {
	Metadata `json:"metadata"`
	Spec     APIServiceSpec `json:"spec"`
	Status   struct {
		Conditions []Condition `json:"conditions"`
	} `json:"status,omitzero"`
}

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
	return delegate.API{Group: s.Group, Version: s.Version, GroupPriority: s.GroupPriority, VersionPriority: s.VersionPriority}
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
	Metadata `json:"metadata"`
	Spec     struct {
		Group    string `json:"group"`
		Versions []struct {
			Name   string `json:"name"`
			Served bool   `json:"served"`
		} `json:"versions"`
	} `json:"spec"`
}

// Service is a core Service.
type Service struct {
	Metadata `json:"metadata"`
	Spec     struct {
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
	Metadata    `json:"metadata"`
	AddressType string `json:"addressType"`
	Ports       []Port `json:"ports"`
	Endpoints   []struct {
		Addresses  []string `json:"addresses"`
		Conditions struct {
			// Ready counts as true when it is absent.
			Ready *bool `json:"ready"`
		} `json:"conditions"`
	} `json:"endpoints"`
}

// ConfigMap is a core ConfigMap.
type ConfigMap struct {
	Metadata `json:"metadata"`
	Data     map[string]string `json:"data"`
}
