package kubeflags

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

const defaultServiceRange = "10.0.0.0/24"

// complete does what depends on several flags, or on a flag's absence.
func (c *Command) complete() error {
	// Without these, the server's state or its tokens would end with the scratch folder.
	for _, name := range []string{"etcd-servers", "service-account-issuer", "service-account-signing-key-file"} {
		if c.text(name) == "" {
			return fmt.Errorf("--%s is required; for a server that needs no flags, run 'bulkhead serve'", name)
		}
	}
	if c.text("requestheader-client-ca-file") != "" && c.text("requestheader-username-headers") == "" {
		return errors.New("--requestheader-client-ca-file needs --requestheader-username-headers as well")
	}
	if c.text("authorization-config") != "" && c.text("authorization-mode") != "" {
		return errors.New("--authorization-config can't be used with --authorization-mode; remove one of them")
	}
	if err := c.checkIssuer(); err != nil {
		return err
	}
	if c.text("proxy-client-cert-file") != "" {
		authority, err := file(c.given["requestheader-client-ca-file"])
		if err != nil {
			return err
		}
		c.set("requestheader-client-ca-file", aggregatorConfig+"frontProxy.caFile", authority)
	}
	c.assumeDefaults()
	return c.listen()
}

// assumeDefaults lists where kube-apiserver's defaults differ from Bulkhead's.
func (c *Command) assumeDefaults() {
	c.assume("admission.restrictNodes", false)
	c.assume("allowPrivileged", false)
	c.assume("encryption.automaticReload", false)
	c.assume("encryption.sealSecrets", config.SealNever)
	c.assume("authentication.ownCA", false)
	c.assume("authentication.webhook.version", "v1beta1")
	c.assume("authorization.webhook.version", "v1beta1")
	for _, headers := range []string{"uidHeaders", "groupHeaders", "extraHeaderPrefixes"} {
		c.assume(proxies+headers, []string{})
	}
	if c.text("authorization-config") == "" {
		c.assume("authorization.modes", []string{"AlwaysAllow"})
	}
	if c.text("oidc-issuer-url") != "" {
		c.assume("authentication.signingAlgorithms", []string{defaultAlgorithm})
	}
	c.assume("kubelet.insecureSkipVerify", true)
	c.assume(etcdConfig+"dialTimeout", "20s")
	c.assume(allocatorConfig+"serviceCIDRs", []string{defaultServiceRange})
	c.assume("plugins.controllers.enabled", false)
}

func (c *Command) listen() error {
	address, err := netip.ParseAddr(cmp.Or(c.text("bind-address"), "0.0.0.0"))
	if err != nil {
		return fmt.Errorf("--bind-address must be an IP address, but is %q", c.text("bind-address"))
	}
	port, err := strconv.ParseUint(cmp.Or(c.text("secure-port"), "6443"), 10, 16)
	if err != nil || port == 0 {
		return fmt.Errorf("--secure-port must be from 1 to 65535, but is %q", c.text("secure-port"))
	}
	listen := netip.AddrPortFrom(address, uint16(port)).String()
	if c.text("bind-address")+c.text("secure-port") == "" {
		c.assume("listen", listen)
	} else {
		c.set("bind-address", "listen", listen)
	}
	return nil
}
