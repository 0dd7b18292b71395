package delegate

import (
	"cmp"
	"slices"
)

// documentBudget keeps a push well below the size of message that the host accepts.
const documentBudget = 48 << 20

// within leaves out documents, the largest first, until the others fit the budget. A push that
// the host refused would freeze every route. OpenAPI goes before discovery, which clients can't do without.
// It also names what it left out.
func within(budget int, routes []Route) (kept []Route, dropped []string) {
	for _, route := range routes {
		budget -= len(route.OpenAPIV2) + len(route.Resources)
	}
	if budget >= 0 {
		return routes, nil
	}
	routes = slices.Clone(routes)
	shed := func(document string, size func(Route) int, drop func(*Route)) {
		slices.SortFunc(routes, func(a, b Route) int {
			return cmp.Or(cmp.Compare(size(b), size(a)),
				cmp.Compare(a.Group, b.Group), cmp.Compare(a.Version, b.Version))
		})
		for i := 0; i < len(routes) && budget < 0 && size(routes[i]) > 0; i++ {
			dropped = append(dropped, document+" of "+routes[i].Group+"/"+routes[i].Version)
			budget += size(routes[i])
			drop(&routes[i])
		}
	}
	shed("OpenAPI v2", func(r Route) int { return len(r.OpenAPIV2) }, func(r *Route) { r.OpenAPIV2 = nil })
	shed("discovery", func(r Route) int { return len(r.Resources) }, func(r *Route) {
		r.Resources, r.Stale = nil, true
	})
	return routes, dropped
}
