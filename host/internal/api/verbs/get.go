package verbs

import (
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/access/audit"
	"github.com/bulkhead-project/bulkhead/host/internal/api/encode"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

func (c *call) get() error {
	var options metav1.GetOptions
	if err := c.refuseExport(); err != nil {
		return err
	}
	if err := c.parameters(&options); err != nil {
		return err
	}
	getter := c.Get
	if getter == nil {
		if form := c.form(c.media, encode.MetadataKind); form != nil && !audit.WantsResponse(c.ctx) {
			return c.getStored(form, options.ResourceVersion)
		}
		getter = c.Stored
	}
	object, err := getter.Get(c.ctx, c.name, &options)
	if err != nil {
		return err
	}
	return c.answer(http.StatusOK, object)
}

func (c *call) getStored(form *encode.Form, resourceVersion string) error {
	item, err := c.Stored.Collection().Get(c.ctx, c.namespace, c.name, resourceVersion)
	if err != nil {
		return err
	}
	body, err := c.memo.Body(form, item)
	if err == nil {
		respond.Bytes(c.w, c.r, http.StatusOK, form.MediaType(), form.Response(body)...)
	}
	return err
}

// refuseExport stops old clients from taking a whole object for one stripped of its cluster's data.
func (c *call) refuseExport() error {
	if c.r.URL.RawQuery == "" {
		return nil
	}
	values, export := c.r.URL.Query()["export"], false
	if err := runtime.Convert_Slice_string_To_bool(&values, &export, nil); err != nil || export {
		return apierrors.NewBadRequest("the export parameter, deprecated since v1.14, is no longer supported")
	}
	return nil
}
