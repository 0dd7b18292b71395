package store

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	kubestorage "k8s.io/apiserver/pkg/storage"
)

// anyRevision in a token continues at the current revision, giving up on a consistent list.
const anyRevision = -1

// encodeToken says where a paged list goes on. start is relative to the list's scope, so a forged
// token can't leave the namespace.
//
// The token is kube-apiserver's, so that a list can cross from one server to the other. Its JSON alters
// a start that is not UTF-8, and the list would repeat a page, so such a token gets one more member.
func encodeToken(start string, revision int64) string {
	token, _ := kubestorage.EncodeContinue("/"+start, "/", revision) // It fails only for a key outside the prefix.
	if utf8.ValidString(start) {
		return token
	}
	members, _ := base64.RawURLEncoding.DecodeString(token)
	members = fmt.Appendf(members[:len(members)-1], `,"exact":%q}`, base64.StdEncoding.EncodeToString([]byte(start)))
	return base64.RawURLEncoding.EncodeToString(members)
}

func decodeToken(token string) (start string, revision int64, err error) {
	start, revision, err = kubestorage.DecodeContinue(token, "")
	if err == nil {
		start, err = exactStart(token, start)
	}
	if err != nil {
		return "", 0, apierrors.NewBadRequest("invalid continue token: " + err.Error())
	}
	return start, revision, nil
}

// exactStart undoes what JSON did to the start of a valid token.
func exactStart(token, start string) (string, error) {
	members, _ := base64.RawURLEncoding.DecodeString(token)
	var extension struct{ Exact []byte }
	err := json.Unmarshal(members, &extension)
	exact := string(extension.Exact)
	// Any other exact start would get round the checks that start has passed.
	if err != nil || exact != "" && string([]rune(exact)) != start {
		return "", kubestorage.ErrGenericInvalidKey
	}
	return cmp.Or(exact, start), nil
}

// expiredToken offers a token that goes on from the same key in the present.
func expiredToken(start string) error {
	expired := apierrors.NewResourceExpired(
		"The provided continue parameter is too old to display a consistent list result. " +
			"You can start a new list without the continue parameter, or use the continue token in this response " +
			"to retrieve the remainder of the results. Continuing with the provided token results in an " +
			"inconsistent list - objects that were created, modified, or deleted " +
			"between the time the first chunk was returned and now may show up in the list.")
	expired.ErrStatus.Continue = encodeToken(start, anyRevision)
	return expired
}
