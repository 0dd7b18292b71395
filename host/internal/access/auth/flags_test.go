package auth

import (
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/kubeflags"
)

func TestTheIssuerThatOIDCFlagsBecomeIsAccepted(t *testing.T) {
	const required = "--etcd-servers=127.0.0.1:2379 --service-account-issuer=https://issuer " +
		"--service-account-signing-key-file=/pki/sa.key " +
		"--tls-cert-file=/pki/apiserver.crt --tls-private-key-file=/pki/apiserver.key " +
		"--oidc-issuer-url=https://id --oidc-client-id=kube "
	for _, flags := range []string{
		"", "--oidc-username-prefix=-", "--oidc-username-claim=email",
		"--oidc-groups-claim=teams --oidc-groups-prefix=id:", "--oidc-required-claim=hd=a,b",
	} {
		command, err := kubeflags.Parse(strings.Fields(required + flags))
		if err != nil {
			t.Fatal(err)
		}
		sources, err := command.Sources(nil, t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		settings, err := config.Load(sources)
		if err != nil {
			t.Fatal(err)
		}
		settings.Authentication.ServiceAccounts.SigningKeyFile = "" // There is no such file.
		if read, err := Read(settings.Authentication, settings.Authorization); err != nil || len(read.issuers) != 1 {
			t.Errorf("%q gives no issuer: %v", flags, err)
		}
	}
}
