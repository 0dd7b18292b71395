package backend

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"

	"github.com/bulkhead-project/bulkhead/plugins/aggregator/internal/api"
)

// target is a Service and its endpoints at one moment.
type target struct {
	api.ServiceReference
	// service is nil if there is none.
	service *api.Service
	slices  []*api.EndpointSlice
}

// verdict is an Available condition.
type verdict struct {
	available       bool
	reason, message string
}

func unavailable(reason, format string, values ...any) verdict {
	return verdict{reason: reason, message: fmt.Sprintf(format, values...)}
}

// obstacle returns what shows, with no probe, that the Service can't answer.
func (t target) obstacle() (verdict, bool) {
	service := fmt.Sprintf("service/%s in %q", t.Name, t.Namespace)
	if t.service == nil {
		return unavailable("ServiceNotFound", "%s is not present", service), true
	}
	port, listens := t.portName()
	switch {
	case t.service.Spec.Type != "ClusterIP":
	case !listens:
		return unavailable("ServicePortError", "%s is not listening on port %d", service, t.Port), true
	case len(t.slices) == 0:
		return unavailable("EndpointsNotFound", "cannot find endpointslices for %s", service), true
	case len(t.endpoints(port)) == 0:
		const format = "endpointslices for %s have no addresses with port name %q"
		return unavailable("MissingEndpoints", format, service, port), true
	}
	return verdict{}, false
}

func (t target) portName() (string, bool) {
	for _, port := range t.service.Spec.Ports {
		if port.Port == t.Port {
			return port.Name, true
		}
	}
	return "", false
}

// endpoints returns HOST:PORT of the ready ones: those of the Service's first IP family, if any are.
func (t target) endpoints(portName string) []string {
	var preferred, others []string
	for _, slice := range t.slices {
		i := slices.IndexFunc(slice.Ports, func(port api.Port) bool { return port.Name == portName && port.Port != 0 })
		if i < 0 {
			continue
		}
		found := &others
		if slices.Index(t.service.Spec.IPFamilies, slice.AddressType) == 0 {
			found = &preferred
		}
		for _, endpoint := range slice.Endpoints {
			if ready := endpoint.Conditions.Ready; (ready == nil || *ready) && len(endpoint.Addresses) > 0 {
				*found = append(*found, hostPort(endpoint.Addresses[0], slice.Ports[i].Port))
			}
		}
	}
	if len(preferred) > 0 {
		return preferred
	}
	return others
}

// resolve returns the HOST:PORT to dial for one request.
func (t target) resolve(toEndpoints bool) (string, error) {
	if t.service == nil {
		return "", fmt.Errorf("service %q not found", t.Name)
	}
	port, listens := t.portName()
	switch {
	case t.service.Spec.Type == "ExternalName":
		return hostPort(t.service.Spec.ExternalName, t.Port), nil
	case !listens:
		return "", fmt.Errorf("no service port %d found for service %q", t.Port, t.Name)
	case toEndpoints:
		if endpoints := t.endpoints(port); len(endpoints) > 0 {
			return endpoints[rand.IntN(len(endpoints))], nil
		}
		return "", fmt.Errorf("no endpoints available for service %q", t.Name)
	case t.service.Spec.ClusterIP == "None" || t.service.Spec.ClusterIP == "":
		return "", errors.New(`cannot route to service with ClusterIP "None"`)
	default:
		return hostPort(t.service.Spec.ClusterIP, t.Port), nil
	}
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }
