package kubeflags

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

const required = "--etcd-servers=127.0.0.1:2379 --service-account-issuer=https://issuer " +
	"--service-account-signing-key-file=/pki/sa.key " +
	"--tls-cert-file=/pki/apiserver.crt --tls-private-key-file=/pki/apiserver.key "

func load(t *testing.T, line string, environment ...string) (*config.Settings, []string, error) {
	command, err := Parse(strings.Fields(line))
	if err != nil {
		return nil, nil, err
	}
	sources, err := command.Sources(environment, t.TempDir())
	if err != nil {
		return nil, nil, err
	}
	settings, err := config.Load(sources)
	return settings, command.Warnings, err
}

func mustLoad(t *testing.T, line string, environment ...string) *config.Settings {
	t.Helper()
	settings, warnings, err := load(t, line, environment...)
	if err != nil || len(warnings) > 0 {
		t.Fatalf("error %v, warnings %q", err, warnings)
	}
	return settings
}

func expect(t *testing.T, want string, got ...any) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprintln(got...)); text != want {
		t.Errorf("got  %s\nwant %s", text, want)
	}
}

func TestDefaultsAreKubeAPIServers(t *testing.T) {
	s := mustLoad(t, required)
	expect(t, "0.0.0.0:6443 [AlwaysAllow] false false [] v1beta1 false", s.Listen, s.Authorization.Modes,
		s.AllowPrivileged,
		s.Authentication.OwnCA, s.Authentication.RequestHeader.GroupHeaders, s.Authorization.Webhook.Version,
		s.Plugins["controllers"].Enabled)
	expect(t, "false true", s.Admission.RestrictNodes, s.Kubelet.InsecureSkipVerify)
	expect(t, "[10.0.0.0/24] [http://127.0.0.1:2379]", s.Plugins["allocator"].Config["serviceCIDRs"],
		s.Plugins["storage"].Config["endpoints"])
}

func TestVariablesLieBetweenDefaultsAndFlags(t *testing.T) {
	s := mustLoad(t, required+"--v=4", "BULKHEAD_PLUGINS__CONTROLLERS__ENABLED=true", "BULKHEAD_LOG__LEVEL=error")
	expect(t, "true debug", s.Plugins["controllers"].Enabled, s.Log.Level)
}

func TestKubeadmsCommandLine(t *testing.T) {
	s := mustLoad(t, required+`--advertise-address=192.0.2.1 --allow-privileged=true --authorization-mode=Node,RBAC
		--client-ca-file=/pki/ca.crt
		--enable-admission-plugins=NodeRestriction --enable-bootstrap-token-auth=true --etcd-cafile=/pki/etcd/ca.crt
		--etcd-certfile=/pki/e.crt
		--etcd-keyfile=/pki/e.key --kubelet-client-certificate=/pki/k.crt --kubelet-client-key=/pki/k.key
		--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname --proxy-client-cert-file=/pki/p.crt
		--proxy-client-key-file=/pki/p.key
		--requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=/pki/p-ca.crt
		--requestheader-extra-headers-prefix=X-Remote-Extra-
		--requestheader-group-headers=X-Remote-Group --requestheader-username-headers=X-Remote-User --secure-port=6443
		--service-account-key-file=/pki/sa.pub --service-cluster-ip-range=10.96.0.0/12`)
	expect(t, "192.0.2.1 true [Node RBAC] [NodeRestriction] true", s.AdvertiseAddress, s.AllowPrivileged,
		s.Authorization.Modes, s.Admission.Enable, s.Authentication.BootstrapTokens)
	expect(t, "{/pki/k.crt /pki/k.key  true [InternalIP ExternalIP Hostname]}", s.Kubelet)
	expect(t, "{/pki/p-ca.crt [front-proxy-client] [X-Remote-User] [] [X-Remote-Group] [X-Remote-Extra-]}",
		s.Authentication.RequestHeader)
	expect(t, "map[frontProxy:map[caFile:/pki/p-ca.crt certFile:/pki/p.crt keyFile:/pki/p.key]]",
		s.Plugins["aggregator"].Config)
	expect(t, "map[dialTimeout:20s endpoints:[https://127.0.0.1:2379] tls:map[caFile:/pki/etcd/ca.crt "+
		"certFile:/pki/e.crt keyFile:/pki/e.key]]", s.Plugins["storage"].Config)
}

func TestArgumentsInEveryForm(t *testing.T) {
	s := mustLoad(t, required+`--bind_address ::1 --secure-port 8443 -v 5 --api-audiences=a,null --api-audiences=#b,a
		--service-account-issuer=x,y
		--feature-gates=A=true,kube:B=false --feature-gates=C=true
		--runtime-config=resource.k8s.io/v1beta2,apps/v1=false --min-request-timeout=90
		--watch-cache-sizes=deployments.apps#0,events#100 --service-node-port-range=20000+9 --audit-policy-file=/policy
		--audit-log-path=- --audit-log-maxage=2
		--profiling=false --watch-cache --encryption-provider-config= --storage-backend=etcd3 --admission-control=`)
	expect(t, "[::1]:8443 trace [a null #b] [https://issuer x,y]", s.Listen, s.Log.Level,
		s.Authentication.ServiceAccounts.Audiences, s.Authentication.ServiceAccounts.Issuers)
	expect(t, "map[A:true B:false C:true] map[apps/v1:false resource.k8s.io/v1beta2:true] 1m30s", s.FeatureGates,
		s.RuntimeConfig, s.MinWatchTimeout)
	expect(t, "map[deployments.apps:map[cached:false] events:map[cached:true]] 20000-20009",
		s.Plugins["cacher"].Config["resources"], s.Plugins["allocator"].Config["nodePorts"])
	expect(t, "- 48h0m0s false [] true", s.Audit.Path, s.Audit.MaxAge, s.Profiling, s.Admission.Enable,
		slices.Contains(s.Admission.Disable, "ServiceAccount"))
}

func TestOIDCFlagsBecomeAnIssuer(t *testing.T) {
	for flags, want := range map[string]string{
		"":                            `{"claim":"sub","prefix":"https://id#"}`,
		"--oidc-username-prefix=-":    `{"claim":"sub","prefix":""}`,
		"--oidc-username-claim=email": `{"claim":"email","prefix":""}`,
		"--oidc-groups-claim=teams --oidc-groups-prefix=id:": `{"claim":"teams","prefix":"id:"}`,
		"--oidc-required-claim=hd=a,b":                       `{"claim":"hd","requiredValue":"a,b"}`,
	} {
		s := mustLoad(t, required+"--oidc-issuer-url=https://id --oidc-client-id=kube "+flags)
		content, err := os.ReadFile(s.Authentication.ConfigFile)
		if err != nil || !json.Valid(content) || !strings.Contains(string(content), want) {
			t.Errorf("%q gives %s (%v), want %s in it", flags, content, err, want)
		}
		expect(t, "[RS256]", s.Authentication.SigningAlgorithms)
	}
}

// A flag that had a wrong key, or that did nothing in silence, would fail here.
func TestNoFlagIsLost(t *testing.T) {
	for _, f := range flags {
		if f.name == "help" || f.name == "version" || f.name == "cert-dir" {
			continue
		}
		if f.outcome == mapped {
			_, _, err := load(t, required+"--"+f.name+"="+f.sample())
			if err != nil && strings.Contains(err.Error(), "unknown setting") {
				t.Errorf("--%s: %v", f.name, err)
			}
			continue
		}
		_, warnings, err := load(t, required+"--"+f.name+"=7")
		said := fmt.Sprint(warnings, err)
		if (err != nil) != (f.outcome == refused) || !strings.Contains(said, "--"+f.name+" ") {
			t.Errorf("--%s gives %s", f.name, said)
		}
	}
}

// sample is an argument that the flag's own reader takes.
func (f flag) sample() string {
	samples := []string{"1", "1s", "lease", "a#1", "10.0.0.0/24", "a,b"}
	taken := func(sample string) bool { return f.apply(&Command{}, []string{sample}) == nil }
	return samples[slices.IndexFunc(samples, taken)]
}

func TestMistakesAreNamed(t *testing.T) {
	for line, want := range map[string]string{
		"":                                            "--etcd-servers is required",
		required + "--etcd-server=x":                  "unknown flag: --etcd-server",
		required + "--profiling false":                `unexpected argument "false"`,
		required + "--secure-port=0":                  "--secure-port must be from 1",
		required + "--request-timeout=60":             "--request-timeout must be a duration",
		required + "--advertise-address=a":            "--advertise-address: advertiseAddress must be an IP address",
		required + "--feature-gates=A=yes":            `--feature-gates must hold NAME=true`,
		required + "--tls-cipher-suites=ROT":          "--tls-cipher-suites: tls.cipherSuites must hold names",
		required + "--audit-log-mode=blocking-strict": "--audit-log-mode is not supported",
		required + "--authorization-mode=RBAC --authorization-config=/a": "can't be used with",
	} {
		if _, _, err := load(t, line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", strings.TrimPrefix(line, required), err, want)
		}
	}
}

func TestOIDCFlagsAreNeverIgnored(t *testing.T) {
	for _, f := range flags {
		if !strings.HasPrefix(f.name, "oidc-") {
			continue
		}
		for line, want := range map[string]string{
			"--%s=a=b": "needs both", "--%s=": "needs both",
			"--%s=a=b --authentication-config=/a": "can't be used with --" + f.name,
			"--%s= --authentication-config=/a":    "can't be used with --" + f.name,
		} {
			_, err := Parse(strings.Fields(required + fmt.Sprintf(line, f.name)))
			if err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q", fmt.Sprintf(line, f.name), err, want)
			}
		}
	}
}

func TestBlankEntriesWidenNothing(t *testing.T) {
	const issuer = required + "--oidc-issuer-url=https://id --oidc-client-id=kube "
	expect(t, "[RS256]", mustLoad(t, issuer+"--oidc-signing-algs=").Authentication.SigningAlgorithms)
	expect(t, "[ES256]",
		mustLoad(t, issuer+"--oidc-signing-algs=ES256 --oidc-signing-algs=").Authentication.SigningAlgorithms)
	arguments := []string{"--service-account-issuer= ", "--service-account-key-file="}
	for _, name := range strings.Fields(`requestheader-allowed-names requestheader-username-headers
		requestheader-uid-headers requestheader-group-headers
		requestheader-extra-headers-prefix oidc-signing-algs api-audiences tls-cipher-suites cors-allowed-origins
		authorization-mode
		admission-control enable-admission-plugins disable-admission-plugins`) {
		for _, value := range []string{" ", ",", `""`, "a,"} {
			arguments = append(arguments, "--"+name+"="+value)
		}
	}
	for _, argument := range arguments {
		name, _, _ := strings.Cut(argument, "=")
		_, err := Parse(append(strings.Fields(issuer), argument))
		if err == nil || !strings.Contains(err.Error(), name+" has a blank entry") {
			t.Errorf("%q: got %v", argument, err)
		}
	}
}

func TestEachNamedCertificateIsAnEntry(t *testing.T) {
	s := mustLoad(t, required+"--tls-sni-cert-key=/a.crt,/a.key --tls-sni-cert-key=/b.crt,/b.key:*.b.test,::1")
	expect(t, "[{/a.crt /a.key []} {/b.crt /b.key [*.b.test ::1]}]", s.TLS.SNI)
	if _, _, err := load(t, required+"--tls-sni-cert-key=/a.crt"); err == nil || !strings.Contains(err.Error(), "CERT,KEY") {
		t.Errorf("with no key: %v", err)
	}
}
