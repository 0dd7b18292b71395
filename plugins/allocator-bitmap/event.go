package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/repair"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
)

// event is an Event of events.k8s.io/v1.
type event struct {
	Metadata            reference `json:"metadata"`
	Regarding           reference `json:"regarding"`
	EventTime           string    `json:"eventTime"`
	Type                string    `json:"type"`
	Reason              string    `json:"reason"`
	Action              string    `json:"action"`
	Note                string    `json:"note"`
	ReportingController string    `json:"reportingController"`
	ReportingInstance   string    `json:"reportingInstance"`
}

type reference struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	UID        string `json:"uid,omitempty"`
}

// describe words a Service's finding as kube-apiserver does.
func describe(finding repair.Finding) (reason, action, note string) {
	const recreate = "; please recreate service"
	value, extent := finding.Value, finding.Extent
	if value.Range == allocator.NodePort {
		action, port := "PortAllocation", "Port "+value.Text
		switch finding.Problem {
		case repair.Unrecorded:
			return "PortNotAllocated", action, port + " is not allocated; repairing"
		case repair.Duplicate:
			return "PortAlreadyAllocated", action, port + " was assigned to multiple services" + recreate
		case repair.Full:
			return "PortRangeFull", action, "Port range " + extent + " is full; " +
				"you must widen the port range in order to create new services"
		default:
			return "PortOutOfRange", action, port + " is not within the port range " + extent + recreate
		}
	}
	action, ip := "ClusterIPAllocation", fmt.Sprintf("Cluster IP [%s]:%s", value.Range, value.Text)
	switch finding.Problem {
	case repair.Unrecorded:
		return "ClusterIPNotAllocated", action, ip + " is not allocated; repairing"
	case repair.Duplicate:
		return "ClusterIPAlreadyAllocated", action, ip + " was assigned to multiple services" + recreate
	case repair.Full:
		return "ServiceCIDRFull", action, "Service CIDR " + extent + " is full; " +
			"you must widen the CIDR in order to create new services for " + ip
	case repair.OutOfRange:
		return "ClusterIPOutOfRange", action, ip + " is not within the service CIDR " + extent + recreate
	default:
		note = fmt.Sprintf("Cluster IP %s(%s) is of ip family that is no longer configured on cluster",
			value.Text, value.Range)
		if value.Range == "" {
			note = "Cluster IP " + value.Text + " is not a valid IP"
		}
		return "ClusterIPNotValid", "ClusterIPValidation", note + recreate
	}
}

func (r *reporter) createEvent(finding repair.Finding) error {
	service := finding.Service
	reason, action, note := describe(finding)
	controller := "ipallocator-repair-controller"
	if finding.Value.Range == allocator.NodePort {
		controller = "portallocator-repair-controller"
	}
	// The name follows from the finding, so that all passes on all hosts make one Event of it.
	digest := sha256.Sum256([]byte(service.UID + note))
	ctx, cancel := context.WithTimeout(context.Background(), eventTimeout)
	defer cancel()
	path := "/apis/events.k8s.io/v1/namespaces/" + url.PathEscape(service.Namespace) + "/events"
	err := r.client.Create(ctx, path, event{
		Metadata: reference{Namespace: service.Namespace, Name: fmt.Sprintf("%s.%x", service.Name, digest[:8])},
		Regarding: reference{
			APIVersion: "v1", Kind: "Service", Namespace: service.Namespace, Name: service.Name, UID: service.UID,
		},
		EventTime: time.Now().UTC().Format("2006-01-02T15:04:05.000000Z"),
		Type:      "Warning", Reason: reason, Action: action, Note: note,
		ReportingController: controller, ReportingInstance: r.env.Host.ID,
	})
	if kube.StatusOf(err).Code == http.StatusConflict {
		return nil
	}
	return err
}
