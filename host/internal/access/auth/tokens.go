package auth

import (
	"context"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"strings"
	"unicode"

	"k8s.io/apiserver/pkg/authentication/authenticator"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/bulkhead-project/bulkhead/host/internal/access/auth/identity"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// Tokens maps static bearer tokens to users. The keys are digests, so that the time a look-up
// takes says nothing about a token.
type Tokens map[[sha256.Size]byte]*user.DefaultInfo

// AuthenticateToken implements authenticator.Token.
func (t Tokens) AuthenticateToken(_ context.Context, token string) (*authenticator.Response, bool, error) {
	who, ok := t[sha256.Sum256([]byte(token))]
	if !ok {
		return nil, false, nil
	}
	return &authenticator.Response{User: who}, true, nil
}

// ReadTokenFile reads lines of the form token,user,uid[,"group,group"]. Its errors quote nothing
// from the file, since any column of a malformed line may be the token.
func ReadTokenFile(path string) (Tokens, error) {
	data, err := textfile.Read(path)
	if err != nil {
		return nil, fmt.Errorf("token file: %w", err)
	}
	tokens := Tokens{}
	lineOf := map[[sha256.Size]byte]int{}
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		// A line that is commented out must not leave "#" and its token working as a token.
		if line == "" || line[0] == '#' {
			continue
		}
		token, who, err := parseTokenLine(line)
		if err != nil {
			return nil, fmt.Errorf("token file %s, line %d: %w", path, i+1, err)
		}
		digest := sha256.Sum256([]byte(token))
		if first, repeated := lineOf[digest]; repeated {
			return nil, fmt.Errorf("token file %s, line %d: the token is also on line %d; remove one of them",
				path, i+1, first)
		}
		tokens[digest], lineOf[digest] = who, i+1
	}
	return tokens, nil
}

func parseTokenLine(line string) (string, *user.DefaultInfo, error) {
	const form = `write token,user,uid or token,user,uid,"group1,group2"`
	if strings.ContainsAny(line, "\x00\r") {
		return "", nil, errors.New("it holds a NUL or a lone carriage return; " +
			"save the file as UTF-8 with LF or CRLF line ends")
	}
	reader := csv.NewReader(strings.NewReader(line))
	reader.TrimLeadingSpace = true
	columns, err := reader.Read()
	if err != nil {
		return "", nil, errors.New("a quote is misplaced; " + form)
	}
	for i := range columns {
		columns[i] = strings.TrimSpace(columns[i])
	}
	switch {
	case len(columns) < 3:
		return "", nil, fmt.Errorf("it has %d of the 3 columns needed; %s", len(columns), form)
	case columns[0] == "" || strings.ContainsFunc(columns[0], unicode.IsSpace):
		return "", nil, errors.New("the token is empty or holds a space; " + form)
	case columns[1] == "":
		return "", nil, errors.New("the user name is empty; " + form)
	}
	who := &user.DefaultInfo{Name: columns[1], UID: columns[2]}
	// Columns after the fourth are ignored, as kube-apiserver ignores them.
	if len(columns) > 3 {
		for group := range strings.SplitSeq(columns[3], ",") {
			if group = strings.TrimSpace(group); group != "" {
				who.Groups = append(who.Groups, group)
			}
		}
	}
	if identity.Reserved(who.Name, who.Groups) {
		return "", nil, fmt.Errorf("user and group names that start with %q are reserved for the host and its plugins",
			identity.Prefix)
	}
	return columns[0], who, nil
}
