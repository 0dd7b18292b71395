package kubeflags

import (
	"reflect"
	"slices"
	"strings"
	"testing"
)

// A flag that protects data or access is never dropped, whatever stands around it.
func FuzzNoCommandLineHidesARefusedFlag(f *testing.F) {
	for _, line := range []string{
		"", "--v 4 --authorization_mode=Node,RBAC --feature-gates=A,B=false",
		`--api-audiences="a,b",c --anonymous-auth=0 --`,
		"--runtime-config=api/all=true --secure-port=1 --bind-address=::1", "--help=0",
		"--oidc-issuer-url=https://a --oidc-client-id=b --oidc-required-claim=c=d",
	} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		arguments := strings.Fields(required + line)
		command, err := Parse(arguments)
		if err != nil {
			return
		}
		if command.Help || command.Version {
			if !strings.Contains(line, "-h") && !strings.Contains(line, "-version") {
				t.Error("it would print and exit, though nothing asks for that")
			}
			return
		}
		if again, err := Parse(arguments); err != nil || !reflect.DeepEqual(again, command) {
			t.Errorf("read as %+v, and then as %+v (%v)", command, again, err)
		}
		for _, at := range []int{0, len(arguments)} {
			_, err := Parse(slices.Insert(slices.Clone(arguments), at, "--etcd-servers-overrides=/events#e"))
			if err == nil {
				t.Errorf("a refused flag passed as argument %d", at)
			}
		}
	})
}
