package respond

import (
	"net/http/httptest"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
)

func FuzzNegotiationGivesOnlyWhatWasAskedAndOffered(f *testing.F) {
	for _, accept := range []string{
		"", "application/json;as=Table;v=v1;g=meta.k8s.io, application/yaml;q=0.9", "text/*, application/*;pretty=1",
		"application/vnd.kubernetes.protobuf;stream=watch;sv=v1", "application/yaml;as=Table", "*;q=NaN,,;=",
	} {
		f.Add(accept)
	}
	offers := serializer.NewCodecFactory(runtime.NewScheme()).SupportedMediaTypes()
	converts := func(mediaType string, as schema.GroupVersionKind) bool {
		return as.Empty() || as.Kind == "Table" && mediaType == runtime.ContentTypeJSON
	}
	negotiate := func(accept string) (Media, error) {
		r := httptest.NewRequest("GET", "/", nil)
		r.Header.Set("Accept", accept)
		return Negotiate(r, offers, converts)
	}
	f.Fuzz(func(t *testing.T, accept string) {
		media, err := negotiate(accept)
		if err != nil && !apierrors.IsNotAcceptable(err) {
			t.Fatal(err)
		}
		asked := accept == "" || strings.Contains(accept, "*") || strings.Contains(accept, media.MediaTypeSubType)
		if err == nil && (!asked || !converts(media.MediaType, media.As) || media.Encoder() == nil) {
			t.Errorf("chose %s as %v", media.MediaType, media.As)
		}
		// A header is acceptable exactly if one of its clauses is.
		acceptable := accept == ""
		for clause := range strings.SplitSeq(accept, ",") {
			_, err := negotiate(clause + ",")
			acceptable = acceptable || err == nil
		}
		if acceptable != (err == nil) {
			t.Errorf("error %v, but its clauses say %t", err, acceptable)
		}
	})
}
