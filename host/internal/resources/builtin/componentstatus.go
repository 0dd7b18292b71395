package builtin

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/kubernetes/pkg/probe"
	"k8s.io/kubernetes/pkg/registry/core/componentstatus"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

const storageProbeTimeout = 5 * time.Second

// componentStatuses reports storage, under the name that tools look for. The scheduler and the
// controller manager are left out: this server does not know where they run, or whether they do.
func (b *builder) componentStatuses() []computed {
	components := map[string]componentstatus.Server{"etcd-0": storageProbe{b.objects}}
	return []computed{{
		plural: "componentstatuses", kind: "ComponentStatus", short: "cs",
		read: &componentstatus.REST{
			GetServersToValidate: func() map[string]componentstatus.Server { return components },
			TableConvertor:       b.table,
		},
	}}
}

type storageProbe struct{ objects map[string]*registry.Objects }

// DoServerCheck makes one current read, which only working storage can answer.
func (p storageProbe) DoServerCheck() (probe.Result, string, error) {
	ctx, cancel := context.WithTimeout(request.NewContext(), storageProbeTimeout)
	defer cancel()
	_, err := p.objects["namespaces"].Get(ctx, metav1.NamespaceDefault, &metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return probe.Failure, "", err
	}
	return probe.Success, "ok", nil
}
