package builtin

import (
	"context"

	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/kube-aggregator/pkg/apis/apiregistration"
	"k8s.io/kube-aggregator/pkg/registry/apiservice"
	"k8s.io/kubernetes/pkg/api/legacyscheme"
)

func apiServices() []row {
	return []row{{
		plural: "apiservices", kind: "APIService", category: "api-extensions",
		prefix: "apiregistration.k8s.io/apiservices", storedAsJSON: true, table: apiServiceTable{},
		strategy: apiservice.NewStrategy(legacyscheme.Scheme),
		views:    []view{{name: "status", strategy: apiservice.NewStatusStrategy(legacyscheme.Scheme)}},
	}}
}

type apiServiceTable struct{}

func (apiServiceTable) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	described := metav1.ObjectMeta{}.SwaggerDoc()
	table := &metav1.Table{ColumnDefinitions: []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name", Description: described["name"]},
		{Name: "Service", Type: "string", Description: "The reference to the service that hosts this API endpoint."},
		{Name: "Available", Type: "string", Description: "Whether this service is available."},
		{Name: "Age", Type: "string", Description: described["creationTimestamp"]},
	}}
	switch source := object.(type) {
	case *apiregistration.APIServiceList:
		table.ListMeta = source.ListMeta
	case *apiregistration.APIService:
		table.ResourceVersion = source.ResourceVersion
	}
	cells := func(item runtime.Object, _ metav1.Object, name, age string) ([]any, error) {
		service := item.(*apiregistration.APIService)
		return []any{name, serviceCell(service), availableCell(service), age}, nil
	}
	var err error
	table.Rows, err = metatable.MetaToTableRow(object, cells)
	return table, err
}

func serviceCell(service *apiregistration.APIService) string {
	if to := service.Spec.Service; to != nil {
		return to.Namespace + "/" + to.Name
	}
	return "Local"
}

func availableCell(service *apiregistration.APIService) string {
	switch condition := apiregistration.GetAPIServiceConditionByType(service, apiregistration.Available); {
	case condition == nil:
		return string(apiregistration.ConditionUnknown)
	case condition.Status == apiregistration.ConditionTrue || condition.Reason == "":
		return string(condition.Status)
	default:
		return string(condition.Status) + " (" + condition.Reason + ")"
	}
}
