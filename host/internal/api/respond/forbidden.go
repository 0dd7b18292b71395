package respond

import (
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authorization/authorizer"
)

var markup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

// Forbidden is the 403 that says who was refused what. reason is the authorizer's, and may be empty.
func Forbidden(attributes authorizer.Attributes, reason string) error {
	name := ""
	if user := attributes.GetUser(); user != nil {
		name = user.GetName()
	}
	what := fmt.Sprintf("path %q", attributes.GetPath())
	if attributes.IsResourceRequest() {
		resource := strings.TrimSuffix(attributes.GetResource()+"/"+attributes.GetSubresource(), "/")
		where := "at the cluster scope"
		if namespace := attributes.GetNamespace(); namespace != "" {
			where = fmt.Sprintf("in the namespace %q", namespace)
		}
		what = fmt.Sprintf("resource %q in API group %q %s", resource, attributes.GetAPIGroup(), where)
	}
	message := markup.Replace(fmt.Sprintf("User %q cannot %s %s", name, attributes.GetVerb(), what))
	if reason != "" {
		message += ": " + reason
	}
	resource := schema.GroupResource{Group: attributes.GetAPIGroup(), Resource: attributes.GetResource()}
	return apierrors.NewForbidden(resource, attributes.GetName(), errors.New(message))
}
