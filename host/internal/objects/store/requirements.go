package store

import (
	"k8s.io/apimachinery/pkg/selection"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/watch"
	"github.com/bulkhead-project/bulkhead/sdk/cache"
)

// delegate returns as much of filter as a cache can judge from stored bytes, and whether that is all.
//
// The cache's verdict is final for an item that it decides, so only what decoding leaves unchanged may be
// delegated. Judging every selector here would be simpler, and would move and decode each Pod of the
// cluster for the list of one node's.
func (c *Collection) delegate(filter *watch.Filter) (request cache.RangeRequest, whole bool) {
	request.Resource, whole = c.prefix, true
	for _, field := range filter.Fields {
		if path, indexed := c.kind.Indexed[field.Name]; indexed && field.Equal {
			request.Fields = append(request.Fields, cache.FieldRequirement{Path: path, Value: field.Value})
		} else {
			whole = false
		}
	}
	if filter.Labels == nil {
		return request, whole
	}
	requirements, selectable := filter.Labels.Requirements()
	if !selectable || c.kind.DefaultsLabels {
		return request, false
	}
	for _, requirement := range requirements {
		label := cache.LabelRequirement{Key: requirement.Key(), Values: requirement.ValuesUnsorted()}
		switch requirement.Operator() {
		case selection.Equals, selection.DoubleEquals, selection.In, selection.Exists:
		case selection.NotEquals, selection.NotIn, selection.DoesNotExist:
			label.Negated = true
		default: // A comparison of numbers needs the label, at least.
			label.Values, whole = nil, false
		}
		request.Labels = append(request.Labels, label)
	}
	return request, whole
}
