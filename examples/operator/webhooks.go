package main

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"
)

// webhooks defaults and validates Websites.
type webhooks struct{}

func (webhooks) Default(_ context.Context, site *Website) error {
	site.Spec.Title = cmp.Or(site.Spec.Title, site.Name)
	return nil
}

func (webhooks) ValidateCreate(_ context.Context, site *Website) (admission.Warnings, error) {
	if !slices.Contains(site.Spec.Pages, "home") {
		return nil, errors.New(`spec.pages must include "home"`)
	}
	return nil, nil
}

func (w webhooks) ValidateUpdate(ctx context.Context, _, site *Website) (admission.Warnings, error) {
	return w.ValidateCreate(ctx, site)
}

func (webhooks) ValidateDelete(context.Context, *Website) (admission.Warnings, error) {
	return nil, nil
}
