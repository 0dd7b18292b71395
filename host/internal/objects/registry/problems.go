package registry

import (
	"context"

	"k8s.io/apimachinery/pkg/api/operation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/registry/rest"
)

// How much of an object's problems is told. Wording them takes their number times their text, and one
// body can have hundreds of thousands, each of which may quote it.
const (
	maxProblems     = 1000
	maxProblemBytes = 1 << 20
)

// briefCreate and briefUpdate are strategies that stop at those limits.
type briefCreate struct {
	rest.RESTCreateStrategy
	brief
}

type briefUpdate struct {
	rest.RESTUpdateStrategy
	brief
}

// brief takes the place of declarative validation, which is the last to see an object's problems.
type brief struct {
	declared rest.DeclarativeValidationStrategy // nil if the strategy has none
}

func beforeCreate(ctx context.Context, strategy rest.RESTCreateStrategy, object runtime.Object) error {
	declared, _ := strategy.(rest.DeclarativeValidationStrategy)
	return rest.BeforeCreate(briefCreate{strategy, brief{declared}}, ctx, object)
}

func beforeUpdate(ctx context.Context, strategy rest.RESTUpdateStrategy, object, old runtime.Object) error {
	declared, _ := strategy.(rest.DeclarativeValidationStrategy)
	return rest.BeforeUpdate(briefUpdate{strategy, brief{declared}}, ctx, object, old)
}

func (b brief) DeclarativeValidationConfig(ctx context.Context,
	object, old runtime.Object) (config rest.DeclarativeValidationConfig) {
	if b.declared != nil {
		config = b.declared.DeclarativeValidationConfig(ctx, object, old)
	}
	return config
}

func (b brief) ValidateDeclaratively(ctx context.Context, object, old runtime.Object, problems field.ErrorList,
	kind operation.Type, config rest.DeclarativeValidationConfig) field.ErrorList {
	if b.declared != nil && len(problems) <= maxProblems {
		problems = b.declared.ValidateDeclaratively(ctx, object, old, problems, kind, config)
	}
	told := 0
	for bytes := 0; told < min(len(problems), maxProblems) && bytes < maxProblemBytes; told++ {
		bytes += len(problems[told].Error())
	}
	return problems[:told]
}
