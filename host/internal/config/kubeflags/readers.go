package kubeflags

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"
)

// featureGates drops the name of the one component that kube-apiserver has gates for.
func featureGates(given []string) (map[string]bool, error) {
	named, err := switches(given)
	gates := map[string]bool{}
	for name, on := range named {
		gates[strings.TrimPrefix(name, "kube:")] = on
	}
	return gates, err
}

// cacheSizes tells only zero from other sizes, as kube-apiserver does.
func cacheSizes(given []string) (map[string]map[string]bool, error) {
	entries, err := list(given)
	resources := map[string]map[string]bool{}
	for _, entry := range entries {
		resource, digits, _ := strings.Cut(entry, "#")
		size, err := number([]string{digits})
		if err != nil {
			return nil, fmt.Errorf("must hold RESOURCE[.GROUP]#SIZE, but has %q", entry)
		}
		resources[resource] = map[string]bool{"cached": size > 0}
	}
	return resources, err
}

func verbosity(given []string) (string, error) {
	level, err := number(given)
	switch {
	case level >= 5:
		return "trace", nil
	case level >= 3:
		return "debug", nil
	default:
		return "info", err
	}
}

func reconciler(given []string) (bool, error) {
	kind := last(given)
	if kind != "lease" && kind != "none" {
		return false, fmt.Errorf("must be lease or none, but is %q", kind)
	}
	return kind == "lease", nil
}

// serviceRanges takes any address in a range for its first.
func serviceRanges(given []string) ([]string, error) {
	ranges, err := list([]string{last(given)})
	for i, text := range ranges {
		prefix, err := netip.ParsePrefix(text)
		if err != nil {
			return nil, fmt.Errorf("must hold ranges such as 10.96.0.0/16, but has %q", text)
		}
		ranges[i] = prefix.Masked().String()
	}
	return ranges, err
}

func portRange(given []string) (string, error) {
	ports, err := utilnet.ParsePortRange(last(given))
	if err != nil {
		return "", fmt.Errorf("must be a range such as 30000-32767, but is %q", last(given))
	}
	return ports.String(), nil
}

// etcdServers gives a bare HOST:PORT the scheme that the other flags imply.
func (c *Command) etcdServers(given []string) error {
	scheme := "http://"
	if c.text("etcd-cafile")+c.text("etcd-certfile") != "" {
		scheme = "https://"
	}
	servers, err := looseList(given)
	if err != nil {
		return err
	}
	if len(servers) == 0 {
		return errors.New("must name at least one server") // None would mean an embedded etcd in the scratch folder.
	}
	for i, server := range servers {
		if !strings.Contains(server, "://") {
			servers[i] = scheme + server
		}
	}
	c.set("etcd-servers", etcdConfig+"endpoints", servers)
	return nil
}

// onlyAdmit runs the named admission plugins and no others.
func (c *Command) onlyAdmit(given []string) error {
	if c.given["enable-admission-plugins"] != nil || c.given["disable-admission-plugins"] != nil {
		return errors.New("can't be used with --enable-admission-plugins or --disable-admission-plugins")
	}
	names, err := list(given)
	named := func(name string) bool { return slices.Contains(names, name) }
	others := slices.DeleteFunc(slices.Clone(kubeoptions.AllOrderedPlugins), named)
	c.set("admission-control", "admission.enable", names)
	c.set("admission-control", "admission.disable", others)
	return err
}
