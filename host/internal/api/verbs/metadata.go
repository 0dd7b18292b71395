package verbs

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	apirest "k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/warning"

	"github.com/bulkhead-project/bulkhead/host/internal/api/changedfields"
)

// checkNamespace fills in the URL's namespace, and refuses another.
func (c *call) checkNamespace(metadata metav1.Object) error {
	expected := apirest.ExpectedNamespaceForResource(c.namespace, c.GroupVersionResource())
	return apirest.EnsureObjectNamespaceMatchesRequestNamespace(expected, metadata)
}

// checkIdentity refuses an object that is not the one at the URL.
func (c *call) checkIdentity(object runtime.Object) error {
	metadata, err := meta.Accessor(object)
	if err != nil {
		return err
	}
	if err := c.checkNamespace(metadata); err != nil {
		return err
	}
	switch name := metadata.GetName(); name {
	case c.name:
		return nil
	case "":
		return badRequest("the name of the object (%s based on URL) was undeterminable: name must be provided", c.name)
	default:
		return badRequest("the name of the object (%s) does not match the name on the URL (%s)", name, c.name)
	}
}

// uidOf is empty for the blank object that stands for an absent one.
func uidOf(object runtime.Object) types.UID {
	if metadata, err := meta.Accessor(object); err == nil {
		return metadata.GetUID()
	}
	return ""
}

func dropManagedFields(object runtime.Object) {
	if metadata, err := meta.Accessor(object); err == nil {
		metadata.SetManagedFields(nil)
	}
}

func (c *call) owners(fields *managedfields.FieldManager) changedfields.Owners {
	return changedfields.Owners{Fields: fields, Convertor: c.Model.UnsafeConvertor, Version: c.Kind.GroupVersion()}
}

// manager is who a write's fields are credited to: the one named, else the client's product name.
func (c *call) manager(named string) string {
	if named != "" {
		return named
	}
	product, _, _ := strings.Cut(c.r.UserAgent(), "/")
	var name strings.Builder
	for _, r := range product {
		if !unicode.IsPrint(r) {
			continue
		}
		if name.Len()+utf8.RuneLen(r) > metavalidation.FieldManagerMaxLength {
			break
		}
		name.WriteRune(r)
	}
	return name.String()
}

// When repeated owner references were found, as the warning words it.
const (
	inRequest      = ""
	afterAdmission = " after mutating admission happens"
)

func (c *call) dropRepeatedOwners(object runtime.Object, when string) {
	metadata, err := meta.Accessor(object)
	if err != nil || len(metadata.GetOwnerReferences()) < 2 {
		return
	}
	var (
		kept     []metav1.OwnerReference
		repeated []string
		seen     = map[string]bool{}
	)
	for _, owner := range metadata.GetOwnerReferences() {
		encoded, _ := owner.Marshal() // Strings and flags always encode.
		if seen[string(encoded)] {
			repeated = append(repeated, string(owner.UID))
			continue
		}
		kept, seen[string(encoded)] = append(kept, owner), true
	}
	if len(repeated) > 0 {
		metadata.SetOwnerReferences(kept)
		warning.AddWarning(c.ctx, "", ".metadata.ownerReferences contains duplicate entries"+when+
			"; API server dedups owner references in 1.20+, and may reject such requests as early as 1.24; "+
			"please fix your requests; duplicate UID(s) observed: "+strings.Join(repeated, ", "))
	}
}
