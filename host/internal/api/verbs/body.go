package verbs

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime"
	"os"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/warning"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
)

const (
	maxBodyBytes = 3 << 20
	// trustedLength is the most memory that a Content-Length header alone can make us set aside.
	trustedLength = 64 << 10
)

func (c *call) readBody() ([]byte, error) {
	body := bytes.NewBuffer(make([]byte, 0, min(max(c.r.ContentLength, 0), trustedLength)+bytes.MinRead))
	_, err := body.ReadFrom(io.LimitReader(c.r.Body, maxBodyBytes+1))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, context.DeadlineExceeded
	case err != nil:
		return nil, apierrors.NewBadRequest("the request's body can't be read: " + err.Error())
	case body.Len() > maxBodyBytes:
		return nil, apierrors.NewRequestEntityTooLargeError(fmt.Sprintf("limit is %d", maxBodyBytes))
	}
	return body.Bytes(), nil
}

// inputSerializer is the offer that Content-Type names; with no header, the first.
func (c *call) inputSerializer(offers []runtime.SerializerInfo) (runtime.SerializerInfo, error) {
	header := c.r.Header.Get("Content-Type")
	if header == "" {
		return offers[0], nil
	}
	if mediaType, _, err := mime.ParseMediaType(header); err == nil {
		if offer, ok := runtime.SerializerInfoForMediaType(offers, mediaType); ok {
			return offer, nil
		}
	}
	return runtime.SerializerInfo{}, respond.UnsupportedMediaType(respond.MediaTypes(offers))
}

// strictness is a request's fieldValidation: what to do about unknown and repeated fields.
type strictness string

func (s strictness) checks() bool { return s != metav1.FieldValidationIgnore }

// judge returns the error that problems amount to under Strict. Otherwise it warns of each.
func (s strictness) judge(ctx context.Context, problems []error) error {
	if len(problems) > 0 && s == metav1.FieldValidationStrict {
		return runtime.NewStrictDecodingError(problems)
	}
	for _, problem := range problems {
		text := problem.Error()
		// The YAML parser reports all its findings in one error, a line each, under a heading.
		if _, lines, found := strings.Cut(text, "yaml: unmarshal errors:\n"); found {
			for line := range strings.SplitSeq(lines, "\n") {
				warning.AddWarning(ctx, "", strings.TrimSpace(line))
			}
		} else {
			warning.AddWarning(ctx, "", text)
		}
	}
	return nil
}

// judgeDecoding applies judge to what a decoder found, after any earlier problems. A failure that is
// not about strictness passes through.
func (s strictness) judgeDecoding(ctx context.Context, earlier []error, err error) error {
	if strict, ok := runtime.AsStrictDecodingError(err); ok {
		return s.judge(ctx, slices.Concat(earlier, strict.Errors()))
	}
	if err != nil {
		return err
	}
	return s.judge(ctx, earlier)
}

func (c *call) decoder(offer runtime.SerializerInfo, strictness strictness) runtime.Decoder {
	if strictness.checks() {
		return c.Model.Serializers.DecoderToVersion(offer.StrictSerializer, c.Hub())
	}
	return c.Model.Serializers.DecoderToVersion(offer.Serializer, c.Hub())
}

// readObject returns the request's object, defaulted and in hub form.
func (c *call) readObject(strictness strictness) (runtime.Object, error) {
	offer, err := c.inputSerializer(c.Model.Serializers.SupportedMediaTypes())
	if err != nil {
		return nil, err
	}
	body, err := c.readBody()
	if err != nil {
		return nil, err
	}
	assumed := c.Kind
	if err := measure(offer.MediaType, body, assumed, c.Model.Creater); err != nil {
		return nil, tooLargeOr(err, c.undecodable(body, nil, err))
	}
	object, kind, err := c.decoder(offer, strictness).Decode(body, &assumed, c.New())
	if object != nil {
		err = strictness.judgeDecoding(c.ctx, nil, err)
	}
	if err != nil {
		return nil, c.undecodable(body, kind, err)
	}
	version, expected := kind.GroupVersion(), c.Kind.GroupVersion()
	if version != expected && !slices.Contains(c.AlsoAccepts, version) {
		return nil, badRequest("the API version in the data (%s) does not match the expected API version (%s)",
			version, expected)
	}
	c.auditObject(object)
	return object, nil
}

func (c *call) undecodable(body []byte, found *schema.GroupVersionKind, cause error) error {
	if found != nil && found.Kind != "" {
		return badRequest("%s in version %q cannot be handled as a %s: %v",
			found.Kind, found.Version, c.Kind.Kind, cause)
	}
	const shown = 30
	start := body[:min(len(body), shown)]
	sample := hex.EncodeToString(start)
	switch {
	case len(body) == 0:
		sample = "<empty>"
	case body[0] == '{':
		sample = string(start)
	}
	if len(body) > shown {
		sample += " ..."
	}
	return badRequest("the object provided is unrecognized (must be of type %s): %v (%s)", c.Kind.Kind, cause, sample)
}
