package crd

import (
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	structural "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apimachinery/pkg/api/equality"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/util/webhook"
)

type (
	condition = apiextensions.CustomResourceDefinitionCondition
	names     = apiextensions.CustomResourceDefinitionNames
)

const (
	yes = apiextensions.ConditionTrue
	no  = apiextensions.ConditionFalse

	namesAcceptedMessage = "the initial names have been accepted"
)

func newCondition(
	conditionType apiextensions.CustomResourceDefinitionConditionType, status apiextensions.ConditionStatus,
	reason, message string,
) condition {
	return condition{Type: conditionType, Status: status, Reason: reason, Message: message}
}

// statusChange is one write to a definition's status. A condition with no status is to be removed.
type statusChange struct {
	accepted   *names
	conditions []condition
}

func (c *statusChange) apply(crd *apiextensions.CustomResourceDefinition) {
	if c.accepted != nil {
		crd.Status.AcceptedNames = *c.accepted
	}
	for _, wanted := range c.conditions {
		if wanted.Status == "" {
			apiextensions.RemoveCRDCondition(crd, wanted.Type)
		} else {
			apiextensions.SetCRDCondition(crd, wanted)
		}
	}
}

func (d *definition) hasItsNames() bool {
	return equality.Semantic.DeepEqual(d.Spec.Names, d.Status.AcceptedNames)
}

func (d *definition) shows(wanted condition) bool {
	shown := apiextensions.FindCRDCondition(d.CustomResourceDefinition, wanted.Type)
	if shown == nil {
		return wanted.Status == ""
	}
	return shown.Status == wanted.Status && shown.Reason == wanted.Reason && shown.Message == wanted.Message
}

// nextStatus is the next write that d needs, or nil. Clients wait for these steps one by one, so
// they are kube-apiserver's. Established comes last: who waits for it finds the status settled.
func (g *group) nextStatus(d *definition) *statusChange {
	if !d.hasItsNames() {
		accepted, verdict := g.grant(d.Spec.Names, d.Status.AcceptedNames)
		if !equality.Semantic.DeepEqual(accepted, d.Status.AcceptedNames) || !d.shows(verdict) {
			change := &statusChange{accepted: &accepted, conditions: []condition{verdict}}
			switch {
			case d.is(apiextensions.Established):
			case verdict.Status == yes:
				change.conditions = append(change.conditions,
					newCondition(apiextensions.Established, no, "Installing", namesAcceptedMessage))
			case apiextensions.FindCRDCondition(d.CustomResourceDefinition, apiextensions.Established) == nil:
				change.conditions = append(change.conditions,
					newCondition(apiextensions.Established, no, "NotAccepted", "not all names are accepted"))
			}
			return change
		}
	}
	if stale := slices.DeleteFunc(slices.Clone(d.reports), d.shows); len(stale) > 0 {
		return &statusChange{conditions: stale}
	}
	established := newCondition(apiextensions.Established, yes, "InitialNamesAccepted", namesAcceptedMessage)
	if d.badCABundle {
		established = newCondition(apiextensions.Established, no, "InvalidCABundle",
			"The conversion webhook CABundle is invalid")
	}
	if d.is(apiextensions.NamesAccepted) && !d.is(apiextensions.Established) && !d.shows(established) {
		return &statusChange{conditions: []condition{established}}
	}
	return nil
}

// grant gives a definition each wanted name that is free or already its own. Short names go all
// or none, and the condition tells of the last conflict only.
func (g *group) grant(wanted, held names) (names, condition) {
	verdict := newCondition(apiextensions.NamesAccepted, yes, "NoConflicts", "no conflicts found")
	free := func(what string, holders map[string]int, own []string, wanted ...string) bool {
		var conflicts []error
		for _, name := range wanted {
			if holders[name] > 0 && !slices.Contains(own, name) {
				conflicts = append(conflicts, fmt.Errorf("%q is already in use", name))
			}
		}
		if len(conflicts) > 0 {
			message := utilerrors.NewAggregate(conflicts).Error()
			verdict = newCondition(apiextensions.NamesAccepted, no, what+"Conflict", message)
		}
		return len(conflicts) == 0
	}
	take := func(what string, holders map[string]int, held *string, wanted string) {
		if free(what, holders, []string{*held}, wanted) {
			*held = wanted
		}
	}
	take("Plural", g.resources, &held.Plural, wanted.Plural)
	take("Singular", g.resources, &held.Singular, wanted.Singular)
	if free("ShortNames", g.resources, held.ShortNames, wanted.ShortNames...) {
		held.ShortNames = wanted.ShortNames
	}
	take("Kind", g.kinds, &held.Kind, wanted.Kind)
	take("ListKind", g.kinds, &held.ListKind, wanted.ListKind)
	held.Categories = wanted.Categories
	return held, verdict
}

func hasBadCABundle(crd *apiextensions.CustomResourceDefinition) bool {
	conversion := crd.Spec.Conversion
	return conversion != nil && conversion.WebhookClientConfig != nil &&
		len(webhook.ValidateCABundle(nil, conversion.WebhookClientConfig.CABundle)) > 0
}

var approvalReasons = map[apihelpers.APIApprovalState]string{
	apihelpers.APIApproved:         "ApprovedAnnotation",
	apihelpers.APIApprovalBypassed: "UnapprovedAnnotation",
	apihelpers.APIApprovalInvalid:  "InvalidAnnotation",
	apihelpers.APIApprovalMissing:  "MissingAnnotation",
}

func reports(crd *apiextensions.CustomResourceDefinition) []condition {
	var all []condition
	if apihelpers.IsProtectedCommunityGroup(crd.Spec.Group) {
		state, message := apihelpers.GetAPIApprovalState(crd.Annotations)
		approval := newCondition(apiextensions.KubernetesAPIApprovalPolicyConformant, no,
			approvalReasons[state], message)
		if state == apihelpers.APIApproved {
			approval.Status = yes
		}
		all = append(all, approval)
	}
	// Validation lets no new violation in, so only a definition that came marked needs a look.
	if apiextensions.FindCRDCondition(crd, apiextensions.NonStructuralSchema) != nil {
		all = append(all, structuralReport(crd))
	}
	return all
}

func structuralReport(crd *apiextensions.CustomResourceDefinition) condition {
	report := condition{Type: apiextensions.NonStructuralSchema}
	var violations field.ErrorList
	if keeps := crd.Spec.PreserveUnknownFields; keeps != nil && *keeps {
		path := field.NewPath("spec", "preserveUnknownFields")
		violations = append(violations, field.Invalid(path, true, "must be false"))
	}
	for i, v := range crd.Spec.Versions {
		validation, _ := apiextensions.GetSchemaForVersion(crd, v.Name)
		if validation == nil || validation.OpenAPIV3Schema == nil {
			continue
		}
		shape, err := structural.NewStructural(validation.OpenAPIV3Schema)
		if err != nil {
			report.Status, report.Reason = apiextensions.ConditionUnknown, "StructuralError"
			report.Message = fmt.Sprintf("failed to check validation schema for version %s: %v", v.Name, err)
			return report
		}
		path := field.NewPath("spec", "versions").Index(i).Child("schema", "openAPIV3Schema")
		violations = append(violations, structural.ValidateStructural(path, shape)...)
	}
	if len(violations) > 0 {
		report.Status, report.Reason, report.Message = yes, "Violations", violations.ToAggregate().Error()
	}
	return report
}
