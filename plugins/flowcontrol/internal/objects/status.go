package objects

import (
	"context"
	"fmt"
	"slices"

	api "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const consumer = "api-priority-and-fairness-config-consumer-v1"

// statusPatch has no spec, so that applying it claims no field of one.
type statusPatch struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta    `json:"metadata"`
	Status   api.FlowSchemaStatus `json:"status"`
}

// statusRepairs lists the writes that make each schema's Dangling condition true to the levels.
func (k *Keeper) statusRepairs() []write {
	var writes []write
	levels := byName(k.levels.List())
	for _, schema := range k.schemas.List() {
		level := schema.Spec.PriorityLevelConfiguration.Name
		references := fmt.Sprintf("This FlowSchema references the PriorityLevelConfiguration object named %q", level)
		wanted := api.FlowSchemaCondition{
			Type: api.FlowSchemaConditionDangling, Status: api.ConditionFalse,
			Reason: "Found", Message: references + " and it exists",
		}
		if levels[level] == nil {
			wanted.Status, wanted.Reason = api.ConditionTrue, "NotFound"
			wanted.Message = references + " but there is no such object"
		}
		if slices.ContainsFunc(schema.Status.Conditions, func(condition api.FlowSchemaCondition) bool {
			condition.LastTransitionTime = metav1.Time{}
			return condition == wanted
		}) {
			continue
		}
		wanted.LastTransitionTime = metav1.Now()
		path, patch := k.schemas.path(schema)+"/status", statusPatch{
			TypeMeta: metav1.TypeMeta{APIVersion: api.SchemeGroupVersion.String(), Kind: "FlowSchema"},
			Metadata: metav1.ObjectMeta{Name: schema.Name, ResourceVersion: schema.ResourceVersion},
			Status:   api.FlowSchemaStatus{Conditions: []api.FlowSchemaCondition{wanted}},
		}
		writes = append(writes, write{path, func(ctx context.Context) error {
			return k.client.Apply(ctx, path, consumer, patch)
		}})
	}
	return writes
}
