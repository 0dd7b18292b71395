package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// User names an entry of the static token file that every server here is given.
type User string

// Admin is in system:masters. The others start with no more rights than any authenticated user:
// Alice and Bob are in the group "developers", Carol and Dave in none. No test grants Nobody anything.
// Anonymous sends no credentials.
const (
	Admin     User = "admin"
	Alice     User = "alice"
	Bob       User = "bob"
	Carol     User = "carol"
	Dave      User = "dave"
	Nobody    User = "nobody"
	Anonymous User = "anonymous"
)

// The control plane's own programs, which the default roles know by these names.
const (
	ControllerManager User = "system:kube-controller-manager"
	Scheduler         User = "system:kube-scheduler"
)

var groups = map[User]string{
	ControllerManager: "", Scheduler: "",
	Admin: "system:masters", Alice: "developers", Bob: "developers", Carol: "", Dave: "", Nobody: "",
}

// Known reports whether u is one of the users above.
func (u User) Known() bool {
	_, listed := groups[u]
	return listed || u == Anonymous
}

// Token returns the user's bearer token, which is empty for Anonymous.
func (u User) Token() string {
	if u == Anonymous {
		return ""
	}
	return string(u) + "-test-token"
}

func writeTokenFile(dir string) (string, error) {
	var file strings.Builder
	for user, group := range groups {
		line := fmt.Sprintf("%s,%s,%s-uid", user.Token(), user, user)
		if group != "" {
			line += "," + group
		}
		file.WriteString(line + "\n")
	}
	path := filepath.Join(dir, "tokens.csv")
	return path, os.WriteFile(path, []byte(file.String()), 0o600)
}
