package builtin

import (
	"k8s.io/kubernetes/pkg/registry/discovery/endpointslice"
	"k8s.io/kubernetes/pkg/registry/networking/ingress"
	"k8s.io/kubernetes/pkg/registry/networking/ingressclass"
	"k8s.io/kubernetes/pkg/registry/networking/ipaddress"
	"k8s.io/kubernetes/pkg/registry/networking/networkpolicy"
	"k8s.io/kubernetes/pkg/registry/networking/servicecidr"
	"k8s.io/kubernetes/pkg/registry/resource/deviceclass"
	"k8s.io/kubernetes/pkg/registry/resource/devicetaintrule"
	"k8s.io/kubernetes/pkg/registry/resource/resourceclaim"
	"k8s.io/kubernetes/pkg/registry/resource/resourceclaimtemplate"
	"k8s.io/kubernetes/pkg/registry/resource/resourceslice"
	"k8s.io/kubernetes/pkg/registry/storage/csidriver"
	"k8s.io/kubernetes/pkg/registry/storage/csinode"
	"k8s.io/kubernetes/pkg/registry/storage/csistoragecapacity"
	"k8s.io/kubernetes/pkg/registry/storage/storageclass"
	"k8s.io/kubernetes/pkg/registry/storage/volumeattachment"
	"k8s.io/kubernetes/pkg/registry/storage/volumeattributesclass"
)

func networking() []row {
	return []row{
		{plural: "ingressclasses", kind: "IngressClass", strategy: ingressclass.Strategy},
		{
			plural: "ingresses", kind: "Ingress", short: "ing", strategy: ingress.Strategy,
			status: ingress.StatusStrategy, prefix: "ingress",
		},
		{plural: "ipaddresses", kind: "IPAddress", short: "ip", strategy: ipaddress.Strategy},
		{plural: "networkpolicies", kind: "NetworkPolicy", short: "netpol", strategy: networkpolicy.Strategy},
		{
			plural: "servicecidrs", kind: "ServiceCIDR", strategy: servicecidr.Strategy,
			status: servicecidr.StatusStrategy,
		},
	}
}

func endpointSlices() []row {
	return []row{{plural: "endpointslices", kind: "EndpointSlice", strategy: endpointslice.Strategy}}
}

func volumes() []row {
	return []row{
		{plural: "csidrivers", kind: "CSIDriver", strategy: csidriver.Strategy, returnsDeleted: true},
		{
			plural: "csinodes", kind: "CSINode", strategy: csinode.Strategy, status: csinode.StatusStrategy,
			returnsDeleted: true,
		},
		{
			plural: "csistoragecapacities", kind: "CSIStorageCapacity", strategy: csistoragecapacity.Strategy,
			plainTable: true,
		},
		{
			plural: "storageclasses", kind: "StorageClass", short: "sc", strategy: storageclass.Strategy,
			returnsDeleted: true,
		},
		{
			plural: "volumeattachments", kind: "VolumeAttachment", strategy: volumeattachment.Strategy,
			status: volumeattachment.StatusStrategy, returnsDeleted: true,
		},
		{
			plural: "volumeattributesclasses", kind: "VolumeAttributesClass", short: "vac",
			strategy: volumeattributesclass.Strategy, returnsDeleted: true,
		},
	}
}

func (b *builder) devices() []row {
	namespaces := b.Client.CoreV1().Namespaces()
	claims := resourceclaim.NewStrategy(namespaces, b.Authorizer)
	// A status given as a view offers no Table.
	return []row{
		{plural: "deviceclasses", kind: "DeviceClass", strategy: deviceclass.Strategy, returnsDeleted: true},
		{
			plural: "devicetaintrules", kind: "DeviceTaintRule", strategy: devicetaintrule.Strategy,
			storedAs: "resource.k8s.io/v1beta2",
			views:    []view{{name: "status", strategy: devicetaintrule.StatusStrategy}},
		},
		{
			plural: "resourceclaims", kind: "ResourceClaim", strategy: claims, attrs: resourceclaim.GetAttrs,
			returnsDeleted: true, views: []view{{name: "status", strategy: resourceclaim.NewStatusStrategy(claims)}},
		},
		{
			plural: "resourceclaimtemplates", kind: "ResourceClaimTemplate",
			strategy: resourceclaimtemplate.NewStrategy(namespaces), attrs: resourceclaimtemplate.GetAttrs,
			returnsDeleted: true,
		},
		{
			plural: "resourceslices", kind: "ResourceSlice", strategy: resourceslice.Strategy,
			attrs: resourceslice.GetAttrs, returnsDeleted: true,
		},
	}
}
