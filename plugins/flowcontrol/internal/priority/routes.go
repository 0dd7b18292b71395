package priority

import (
	"cmp"
	"hash/fnv"
	"slices"
	"time"

	api "k8s.io/api/flowcontrol/v1"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/plugins/flowcontrol/internal/fair"
	"github.com/bulkhead-project/bulkhead/sdk/flowcontrol"
)

// route is a FlowSchema with the level that it leads to.
type route struct {
	schema  *api.FlowSchema
	level   *fair.Level[*call]
	headers []flowcontrol.Header
	metrics *routeMetrics // made for the first request, so that unused schemas add no series
}

// Configure replaces the schemas and levels, which must include the mandatory ones and are not
// modified afterwards. A schema that names no existing level is ignored.
func (c *Controller) Configure(schemas []*api.FlowSchema, levels []*api.PriorityLevelConfiguration) {
	specs, uids := make([]fair.Spec, len(levels)), map[string]string{}
	for i, level := range levels {
		specs[i], uids[level.Name] = specOf(level), string(level.UID)
	}

	c.mu.Lock()
	defer c.unlock()
	c.scheduler.Configure(time.Now(), specs)
	c.routes = nil
	for _, schema := range schemas {
		name := schema.Spec.PriorityLevelConfiguration.Name
		uid, found := uids[name]
		if !found {
			continue
		}
		r := &route{schema: schema, level: c.scheduler.Level(name), headers: []flowcontrol.Header{
			{Name: api.ResponseHeaderMatchedPriorityLevelConfigurationUID, Value: uid},
			{Name: api.ResponseHeaderMatchedFlowSchemaUID, Value: string(schema.UID)},
		}}
		c.routes = append(c.routes, r)
		if schema.Name == api.FlowSchemaNameCatchAll {
			c.catchAll = r
		}
	}
	slices.SortFunc(c.routes, func(a, b *route) int {
		return cmp.Or(cmp.Compare(a.schema.Spec.MatchingPrecedence, b.schema.Spec.MatchingPrecedence),
			cmp.Compare(a.schema.Name, b.schema.Name))
	})
	for name := range c.pressure {
		if _, found := uids[name]; !found {
			delete(c.pressure, name)
		}
	}
}

func specOf(level *api.PriorityLevelConfiguration) fair.Spec {
	spec := fair.Spec{Name: level.Name, Exempt: level.Spec.Limited == nil}
	if exempt := level.Spec.Exempt; exempt != nil {
		spec.Shares = int(ptr.Deref(exempt.NominalConcurrencyShares, 0))
		spec.LendablePercent = int(ptr.Deref(exempt.LendablePercent, 0))
	}
	if limited := level.Spec.Limited; limited != nil {
		spec.Shares = int(ptr.Deref(limited.NominalConcurrencyShares, 0))
		spec.LendablePercent = int(ptr.Deref(limited.LendablePercent, 0))
		if percent := limited.BorrowingLimitPercent; percent != nil {
			spec.BorrowingPercent = new(int(*percent))
		}
		if queuing := limited.LimitResponse.Queuing; queuing != nil {
			spec.Queues, spec.HandSize = int(queuing.Queues), int(queuing.HandSize)
			spec.QueueLength = int(queuing.QueueLengthLimit)
		}
	}
	return spec
}

// classify falls back on catch-all for a user in neither of the groups that it names.
func (c *Controller) classify(r *flowcontrol.Request) *route {
	for _, route := range c.routes {
		if matches(route.schema, r) {
			return route
		}
	}
	return c.catchAll
}

// flowHash is the same in every process, so that requests return to their queues after a replacement.
func flowHash(schema, distinguisher string) uint64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(schema + "\x00" + distinguisher)) // A hash takes any bytes.
	return hash.Sum64()
}
