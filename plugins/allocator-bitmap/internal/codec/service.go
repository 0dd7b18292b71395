package codec

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/stored"
)

// Service is who a Service is, and what it holds.
type Service struct {
	Namespace, Name, UID string
	// Values has each value once. An address that can't be parsed has no range.
	Values []allocator.Value
}

type serviceObject struct {
	Kind     string
	Metadata struct{ Namespace, Name, UID string }
	Spec     serviceSpec
}

type serviceSpec struct {
	Type, ClusterIP     string
	ClusterIPs          []string
	Ports               []servicePort
	HealthCheckNodePort int32
}

type servicePort struct{ NodePort int32 }

// DecodeService reads a Service that is stored as protobuf or as JSON.
func DecodeService(value []byte) (Service, error) {
	var object serviceObject
	var err error
	if !bytes.HasPrefix(value, []byte("{")) || json.Unmarshal(value, &object) != nil || object.Kind != "Service" {
		err = read(value, "Service", object.fields())
	}
	who := object.Metadata
	return Service{Namespace: who.Namespace, Name: who.Name, UID: who.UID, Values: object.Spec.values()}, err
}

func (o *serviceObject) fields() stored.Fields {
	metadata := stored.Fields{
		1: stored.Text(&o.Metadata.Name),
		3: stored.Text(&o.Metadata.Namespace),
		5: stored.Text(&o.Metadata.UID),
	}
	spec := stored.Fields{
		1:  o.Spec.readPort,
		3:  stored.Text(&o.Spec.ClusterIP),
		4:  stored.Text(&o.Spec.Type),
		12: stored.Int32(&o.Spec.HealthCheckNodePort),
		18: o.Spec.readClusterIP,
	}
	return stored.Fields{stored.MetadataField: metadata.Read, 2: spec.Read}
}

func (s *serviceSpec) readPort(message []byte) error {
	var port servicePort
	err := stored.Fields{5: stored.Int32(&port.NodePort)}.Read(message)
	s.Ports = append(s.Ports, port)
	return err
}

func (s *serviceSpec) readClusterIP(value []byte) error {
	s.ClusterIPs = append(s.ClusterIPs, string(value))
	return nil
}

func (s *serviceSpec) values() []allocator.Value {
	// Validation lets an ExternalName Service name node ports, but it is given none.
	if s.Type == "ExternalName" {
		return nil
	}
	var values []allocator.Value
	add := func(name, text string) {
		if value := (allocator.Value{Range: name, Text: text}); !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	for _, ip := range append(s.ClusterIPs, s.ClusterIP) {
		switch address := bitmap.ParseAddress(ip); {
		case address.Is4():
			add(allocator.IPv4, address.String())
		case address.Is6():
			add(allocator.IPv6, address.String())
		case ip != "" && ip != "None":
			add("", ip)
		}
	}
	for _, port := range append(s.Ports, servicePort{s.HealthCheckNodePort}) {
		if port.NodePort != 0 {
			add(allocator.NodePort, strconv.Itoa(int(port.NodePort)))
		}
	}
	return values
}
