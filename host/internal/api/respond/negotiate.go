// Package respond chooses a response's media type and writes it. It is the one place where an
// error becomes a Status.
package respond

import (
	"cmp"
	"net/http"
	"strconv"
	"strings"

	"github.com/munnerz/goautoneg"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Media is the outcome of content negotiation.
type Media struct {
	runtime.SerializerInfo
	// Pretty is set if the client wants indented output and the media type has such a form.
	Pretty bool
	// As is the kind that the client wants instead of the resource's own, or empty.
	As schema.GroupVersionKind
}

// Encoder returns the serializer that writes this media.
func (m Media) Encoder() runtime.Serializer {
	if m.Pretty {
		return m.PrettySerializer
	}
	return m.Serializer
}

// Converts reports whether an endpoint can answer as a kind, in the given media type. An empty kind
// is the endpoint's own.
type Converts func(mediaType string, as schema.GroupVersionKind) bool

// Negotiate picks the client's most preferred offer. converts is nil where no conversion exists.
func Negotiate(r *http.Request, offers []runtime.SerializerInfo, converts Converts) (Media, error) {
	if converts == nil {
		converts = func(_ string, as schema.GroupVersionKind) bool { return as.Empty() }
	}
	for _, clause := range goautoneg.ParseAccept(cmp.Or(r.Header.Get("Accept"), "*/*")) {
		as := schema.GroupVersionKind{Group: clause.Params["g"], Version: clause.Params["v"], Kind: clause.Params["as"]}
		for _, offer := range offers {
			if !covers(clause, offer) || !converts(offer.MediaType, as) {
				continue
			}
			pretty := offer.PrettySerializer != nil && (clause.Params["pretty"] == "1" || wantsPretty(r))
			return Media{SerializerInfo: offer, Pretty: pretty, As: as}, nil
		}
	}
	return Media{}, NotAcceptable(MediaTypes(offers))
}

func covers(clause goautoneg.Accept, offer runtime.SerializerInfo) bool {
	if stream := clause.Params["stream"]; stream != "" && (stream != "watch" || offer.StreamSerializer == nil) {
		return false
	}
	if version := clause.Params["sv"]; version != "" && version != "v1" {
		return false
	}
	if clause.SubType == "*" {
		return clause.Type == "*" || clause.Type == offer.MediaTypeType
	}
	return clause.Type == offer.MediaTypeType && clause.SubType == offer.MediaTypeSubType
}

// wantsPretty follows the pretty parameter or, without one, guesses whether a person is reading.
func wantsPretty(r *http.Request) bool {
	if strings.Contains(r.URL.RawQuery, "pretty") {
		if value := r.URL.Query().Get("pretty"); value != "" {
			pretty, err := strconv.ParseBool(value)
			return err == nil && pretty
		}
	}
	agent := r.UserAgent()
	return strings.HasPrefix(agent, "curl") || strings.HasPrefix(agent, "Wget") ||
		strings.HasPrefix(agent, "Mozilla/5.0")
}

// MediaTypes names the offers.
func MediaTypes(offers []runtime.SerializerInfo) []string {
	names := make([]string, len(offers))
	for i, offer := range offers {
		names[i] = offer.MediaType
	}
	return names
}

// NotAcceptable is the 406 that lists what the endpoint can write.
func NotAcceptable(mediaTypes []string) error {
	return Failure(http.StatusNotAcceptable, metav1.StatusReasonNotAcceptable,
		"only the following media types are accepted: "+strings.Join(mediaTypes, ", "))
}

// UnsupportedMediaType is the 415 that lists what the endpoint can read.
func UnsupportedMediaType(mediaTypes []string) error {
	return Failure(http.StatusUnsupportedMediaType, metav1.StatusReasonUnsupportedMediaType,
		"the body of the request was in an unknown format - accepted media types include: "+
			strings.Join(mediaTypes, ", "))
}
