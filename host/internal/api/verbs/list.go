package verbs

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	listvalidation "k8s.io/apimachinery/pkg/apis/meta/internalversion/validation"

	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
)

func (c *call) list() error {
	options, err := c.listOptions()
	if err != nil {
		return err
	}
	lister := c.List
	if lister == nil {
		if form := c.form(c.media, encode.MetadataListKind); form != nil && !audit.WantsResponse(c.ctx) {
			listing, err := c.Stored.Collection().List(registry.Query(c.ctx, options))
			if err != nil {
				return err
			}
			return c.memo.List(c.w, c.r, form, listing)
		}
		lister = c.Stored
	}
	list, err := lister.List(c.ctx, options)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, list)
}

// listOptions serves list, watch and deletecollection. Field names come out in their hub form.
func (c *call) listOptions() (*metainternal.ListOptions, error) {
	const watchListEnabled = true
	if err := c.checkSelectors(); err != nil {
		return nil, err
	}
	options := &metainternal.ListOptions{}
	if err := c.parameters(options); err != nil {
		return nil, err
	}
	metainternal.SetListOptionsDefaults(options, watchListEnabled)
	if err := invalidOptions("ListOptions", listvalidation.ValidateListOptions(options, watchListEnabled)); err != nil {
		return nil, err
	}
	if options.FieldSelector != nil {
		var err error
		options.FieldSelector, err = options.FieldSelector.Transform(func(name, value string) (string, string, error) {
			return c.Model.Convertor.ConvertFieldLabel(c.Kind, name, value)
		})
		if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
	}
	return options, nil
}
