package frontproxy

import (
	"fmt"
	"net/http"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/bulkhead-project/bulkhead/sdk/delegate"
)

const (
	userHeader  = "X-Remote-User"
	uidHeader   = "X-Remote-Uid"
	groupHeader = "X-Remote-Group"
	extraPrefix = "X-Remote-Extra-"
)

// Vouch makes header name user and nobody else: the client's own credentials and claims are dropped.
func Vouch(header http.Header, user delegate.User) {
	for name := range header {
		switch canonical := http.CanonicalHeaderKey(name); {
		case canonical == "Authorization", canonical == userHeader, canonical == uidHeader, canonical == groupHeader,
			strings.HasPrefix(canonical, extraPrefix), strings.HasPrefix(canonical, "Impersonate-"):
			delete(header, name)
		}
	}
	dropTokenProtocol(header)
	header.Set(userHeader, user.Name)
	if user.UID != "" {
		header.Set(uidHeader, user.UID)
	}
	for _, group := range user.Groups {
		header.Add(groupHeader, group)
	}
	for key, values := range user.Extra {
		for _, value := range values {
			header.Add(extraPrefix+escapeKey(key), value)
		}
	}
}

// dropTokenProtocol removes the subprotocol in which a browser sends its bearer token.
func dropTokenProtocol(header http.Header) {
	const name = "Sec-Websocket-Protocol"
	var kept []string
	for _, value := range header[name] {
		for protocol := range strings.SplitSeq(value, ",") {
			protocol = strings.TrimSpace(protocol)
			if !strings.HasPrefix(protocol, "base64url.bearer.authorization.k8s.io.") {
				kept = append(kept, protocol)
			}
		}
	}
	header.Del(name)
	if len(kept) > 0 {
		header.Set(name, strings.Join(kept, ", "))
	}
}

// escapeKey percent-encodes what a header's name can't hold.
func escapeKey(key string) string {
	var escaped strings.Builder
	for _, b := range []byte(key) {
		if b != '%' && httpguts.IsTokenRune(rune(b)) {
			escaped.WriteByte(b)
		} else {
			fmt.Fprintf(&escaped, "%%%02X", b)
		}
	}
	return escaped.String()
}
