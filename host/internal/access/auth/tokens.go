package auth

import (
	"context"
	"crypto/sha256"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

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
		token, who, err := parseTokenLine(strings.TrimSpace(line))
		if err != nil {
			return nil, fmt.Errorf("token file %s, line %d: %w", path, i+1, err)
		}
		if who == nil {
			continue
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

const tokenForm = `write token,user,uid or token,user,uid,"group1,group2"`

var (
	tokenTitle = regexp.MustCompile(`(?i)^#?((bearer|static|api|access|auth)[ _-]?)?tokens?$`)
	userTitle  = regexp.MustCompile(`(?i)^(users?|(user[ _-]?)?name|login)$`)
	uidTitle   = regexp.MustCompile(`(?i)^(user[ _-]?u?id|uid)$`)
	shortWord  = regexp.MustCompile(`^\pL{1,12}$`)
	// otherSeparator matches a line that has two separators before its first comma.
	otherSeparator = regexp.MustCompile(`^([^,;]+;[^,;]+;|[^,\t]+\t[^,\t]+\t|[^,|]+\|[^,|]+\|)`)
)

// parseTokenLine returns no user for a line that is blank, a comment or the columns' titles.
func parseTokenLine(line string) (string, *user.DefaultInfo, error) {
	if strings.ContainsAny(line, "\x00\r") {
		return "", nil, errors.New("it holds a NUL or a lone carriage return; " +
			"save the file as UTF-8 with LF or CRLF line ends")
	}
	columns, err := splitColumns(line)
	switch {
	case strings.Trim(line, "\",; \t") == "", line == "sep=,":
		return "", nil, nil
	case len(columns) > 1 && tokenTitle.MatchString(columns[0]) && userTitle.MatchString(columns[1]):
		return "", nil, nil
	case line[0] == '#':
		// To kube-apiserver this is a token. Taking it so would keep a login that someone meant to end.
		if len(columns) >= 3 && columns[0] != "#" && columns[1] != "" && !hasSpace(columns[0]) {
			return "", nil, errors.New(`it may be a comment, or a token that starts with #; ` +
				`write "# " before a comment, or put the token in double quotes`)
		}
		return "", nil, nil
	case !utf8.ValidString(line):
		return "", nil, errors.New("it is not UTF-8 text; save the file as UTF-8")
	case strings.ContainsAny(line, "“”"):
		return "", nil, errors.New("it has typographic quotes; " + tokenForm)
	case otherSeparator.MatchString(line):
		return "", nil, errors.New("its columns are separated by semicolons, tabs or bars; " + tokenForm)
	case err != nil:
		return "", nil, errors.New("a quote is misplaced; " + tokenForm)
	}
	if err := checkColumns(columns); err != nil {
		return "", nil, fmt.Errorf("%w; %s", err, tokenForm)
	}
	who := &user.DefaultInfo{Name: columns[1], UID: columns[2]}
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

func splitColumns(line string) ([]string, error) {
	reader := csv.NewReader(strings.NewReader(line))
	reader.TrimLeadingSpace = true
	columns, err := reader.Read()
	for i := range columns {
		columns[i] = strings.TrimSpace(columns[i])
	}
	return columns, err
}

func checkColumns(columns []string) error {
	switch {
	case len(columns) < 3:
		return fmt.Errorf("it has %d of the 3 columns needed", len(columns))
	case slices.ContainsFunc(columns, tokenTitle.MatchString) && slices.ContainsFunc(columns, userTitle.MatchString) &&
		!tokenTitle.MatchString(columns[0]):
		return errors.New("its titles put the columns in another order")
	case shortWord.MatchString(columns[0]) && slices.ContainsFunc(columns[1:], uidTitle.MatchString):
		return errors.New("it looks like a row of titles: remove it, or give that user another UID")
	case columns[0] == "" || hasSpace(columns[0]):
		return errors.New("the token is empty or holds a space")
	case columns[1] == "":
		return errors.New("the user name is empty")
	case len(columns) > 4 && strings.Join(columns[4:], "") != "":
		// kube-apiserver ignores the rest, and so drops every group but the first.
		return errors.New("it has more than 4 columns, as when several groups are not in quotes")
	}
	return nil
}

func hasSpace(text string) bool { return strings.ContainsFunc(text, unicode.IsSpace) }
