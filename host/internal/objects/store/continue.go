package store

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

const (
	tokenVersion = "meta.k8s.io/v1"
	// anyRevision in a token continues at the current revision, giving up on a consistent list.
	anyRevision = -1
)

// token is where a paged list goes on. It has kube-apiserver's format, so that a list can cross
// from one server to the other.
type token struct {
	Version  string `json:"v"`
	Revision int64  `json:"rv"`
	// Start is relative to the list's scope, so a forged token can't leave the namespace.
	Start string `json:"start"`
	// Exact stands in for a Start that is not UTF-8. JSON alters that, and the list would repeat a page.
	Exact []byte `json:"exact,omitempty"`
}

func encodeToken(start string, revision int64) string {
	t := token{Version: tokenVersion, Revision: revision, Start: start}
	if !utf8.ValidString(start) {
		t.Exact = []byte(start)
	}
	data, _ := json.Marshal(t) // Strings and an integer always encode.
	return base64.RawURLEncoding.EncodeToString(data)
}

func decodeToken(text string) (token, error) {
	parsed, err := parseToken(text)
	if err != nil {
		return token{}, apierrors.NewBadRequest("invalid continue token: continue key is not valid: " + err.Error())
	}
	return parsed, nil
}

func parseToken(text string) (token, error) {
	var t token
	data, err := base64.RawURLEncoding.DecodeString(text)
	if err != nil {
		return t, err
	}
	if err := json.Unmarshal(data, &t); err != nil {
		return t, err
	}
	t.Start = cmp.Or(string(t.Exact), t.Start)
	rooted := "/" + strings.TrimPrefix(t.Start, "/")
	switch {
	case t.Version != tokenVersion:
		return t, fmt.Errorf("server does not recognize this encoded version %s", t.Version)
	case t.Revision == 0:
		return t, fmt.Errorf("incorrect encoded start resourceVersion (version %s)", tokenVersion)
	case t.Start == "":
		return t, fmt.Errorf("encoded start key empty (version %s)", tokenVersion)
	case path.Clean(rooted) != rooted:
		return t, errors.New(t.Start)
	}
	t.Start = rooted[1:]
	return t, nil
}

// expiredToken offers a token that goes on from the same key in the present.
func expiredToken(start string) error {
	expired := apierrors.NewResourceExpired("The provided continue parameter is too old to display a consistent list result. " +
		"You can start a new list without the continue parameter, or use the continue token in this response to retrieve the remainder of the results. " +
		"Continuing with the provided token results in an inconsistent list - objects that were created, modified, or deleted " +
		"between the time the first chunk was returned and now may show up in the list.")
	expired.ErrStatus.Continue = encodeToken(start, anyRevision)
	return expired
}
