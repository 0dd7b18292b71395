package config

import (
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/configdecode"
)

var (
	pluginName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`)
	checksum   = regexp.MustCompile(`^[0-9a-f]{64}$`)
	hostName   = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)
)

// validator keeps the first problem found, with the place where its setting was written.
type validator struct {
	origins map[string]string
	err     error
}

func (v *validator) require(holds bool, key, format string, arguments ...any) {
	if holds || v.err != nil {
		return
	}
	for i, argument := range arguments {
		if text, isText := argument.(string); isText {
			arguments[i] = written(text)
		}
	}
	v.err = fmt.Errorf("%s: %s %s", v.origins[key], configdecode.ShowKey(key), fmt.Sprintf(format, arguments...))
}

// written is text that %q shows only as far as it can't be a secret.
type written string

func (w written) Format(out fmt.State, verb rune) {
	text := string(w)
	if verb == 'q' {
		text = configdecode.Quote(text)
	}
	_, _ = io.WriteString(out, text)
}

func (v *validator) oneOf(key, value string, allowed ...string) {
	v.require(slices.Contains(allowed, value), key, "must be one of %s, but is %q", strings.Join(allowed, ", "), value)
}

func (v *validator) distinct(key string, values []string) {
	for i, value := range values {
		v.require(value != "", key, "has an empty entry")
		v.require(!slices.Contains(values[:i], value), key, "names %q twice", value)
	}
}

func (v *validator) notNegative(key string, value time.Duration) {
	v.require(value >= 0, key, "can't be negative, but is %s", value)
}

func (v *validator) bothOrNeither(key, value, otherKey, other string) {
	v.require(value == "" || other != "", key, "needs %s as well", otherKey)
	v.require(other == "" || value != "", otherKey, "needs %s as well", key)
}

// validate checks what can be told from the values alone, and brings them to their plain form.
// Names of stages, delegates and authorizers are checked by the packages that own them.
func validate(s *Settings, origins map[string]string) error {
	v := validator{origins: origins}
	v.addresses(s)
	v.require(s.DataDir != "", "dataDir", "must name a directory")
	v.distinct("chain", s.Chain)
	v.distinct("delegates", s.Delegates)
	v.authentication(s.Authentication)
	v.authorization(s.Authorization)
	v.audit(s)
	v.tls(s.TLS, s.Authentication.OwnCA)
	v.cors(s)
	v.encryption(s.Encryption)

	s.Log.Level, s.Log.Format = strings.ToLower(s.Log.Level), strings.ToLower(s.Log.Format)
	v.oneOf("log.level", s.Log.Level, "trace", "debug", "info", "warn", "error")
	v.oneOf("log.format", s.Log.Format, "text", "json")

	v.distinct("admission.enable", s.Admission.Enable)
	v.distinct("admission.disable", s.Admission.Disable)
	kubelet := s.Kubelet
	v.distinct("kubelet.addressTypes", kubelet.AddressTypes)
	v.require(len(kubelet.AddressTypes) > 0, "kubelet.addressTypes", "must name at least one type, such as InternalIP")
	v.bothOrNeither("kubelet.clientCertFile", kubelet.ClientCertFile, "kubelet.clientKeyFile", kubelet.ClientKeyFile)

	v.notNegative("tolerations.notReady", s.Tolerations.NotReady)
	v.notNegative("tolerations.unreachable", s.Tolerations.Unreachable)
	v.require(s.RequestTimeout > 0, "requestTimeout", "must be above zero, but is %s", s.RequestTimeout)
	v.require(s.MinWatchTimeout > 0, "minWatchTimeout", "must be above zero, but is %s", s.MinWatchTimeout)
	v.require(s.EventTTL >= time.Second, "eventTTL", "must be at least 1s, but is %s", s.EventTTL)

	prefix := path.Join("/", s.StoragePrefix)
	v.require(prefix != "/", "storagePrefix", "must be a key prefix such as /registry, but is %q", s.StoragePrefix)
	s.StoragePrefix = prefix

	for _, name := range slices.Sorted(maps.Keys(s.Plugins)) {
		plugin := s.Plugins[name]
		plugin.SHA256 = strings.ToLower(plugin.SHA256)
		v.plugin(name, plugin)
		s.Plugins[name] = plugin
	}
	return v.err
}

func (v *validator) addresses(s *Settings) {
	host, port, err := net.SplitHostPort(s.Listen)
	v.require(err == nil && (host == "" || isHost(host)),
		"listen", "must be HOST:PORT, such as 127.0.0.1:6443, but is %q", s.Listen)
	_, err = strconv.ParseUint(port, 10, 16)
	v.require(err == nil, "listen", "must end in a port from 0 to 65535, but is %q", s.Listen)

	address, err := netip.ParseAddr(s.AdvertiseAddress)
	v.require(s.AdvertiseAddress == "" || err == nil,
		"advertiseAddress", "must be an IP address, but is %q", s.AdvertiseAddress)
	if address.IsUnspecified() {
		s.AdvertiseAddress = ""
	}
	v.require(s.ExternalHost == "" || isHost(s.ExternalHost),
		"externalHost", "must be a host name with no scheme or port, but is %q", s.ExternalHost)
}

func (v *validator) tls(s TLS, ownCA bool) {
	v.bothOrNeither("tls.certFile", s.CertFile, "tls.keyFile", s.KeyFile)
	v.require(s.CertFile == "" || len(s.Hosts) == 0 || ownCA,
		"tls.hosts", "has no effect on a certificate from tls.certFile; remove one of them")
	for i, entry := range s.SNI {
		key := fmt.Sprintf("tls.sni[%d]", i)
		v.require(entry.CertFile != "" && entry.KeyFile != "", key, "needs both certFile and keyFile")
		for _, name := range entry.Names {
			v.require(isHost(name) || name == "*",
				key+".names", "must hold host names and IP addresses with no scheme or port, but has %q", name)
		}
	}
	for _, host := range s.Hosts {
		v.require(isHost(host),
			"tls.hosts", "must hold host names and IP addresses with no scheme or port, but has %q", host)
	}
	v.oneOf("tls.minVersion", s.MinVersion, "VersionTLS12", "VersionTLS13")
	for _, name := range s.CipherSuites {
		v.require(cipherSuite(name) != 0,
			"tls.cipherSuites", "must hold names such as TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256, but has %q", name)
	}
}

func (v *validator) plugin(name string, plugin Plugin) {
	key := "plugins." + name
	v.require(pluginName.MatchString(name), key, "must be named in lower-case letters, digits and dashes")
	advice := "set " + key + ".use, or remove the entry"
	if name != StoragePlugin && editDistance(name, StoragePlugin) <= 2 {
		advice = "did you mean plugins." + StoragePlugin + "?"
	}
	v.require(plugin.Use != "", key, "names no plugin to run; %s", advice)
	v.require(pluginName.MatchString(plugin.Use), key+".use",
		"must be a plugin's name, such as storage-etcd, but is %q; pluginDir says where its executable is", plugin.Use)
	v.require(plugin.SHA256 == "" || checksum.MatchString(plugin.SHA256),
		key+".sha256", "must be 64 hexadecimal digits, as sha256sum prints them")
	v.require(plugin.Enabled || name != StoragePlugin,
		key+".enabled", "can't be false: the server has nowhere else to keep its data")
}

func isHost(host string) bool {
	_, err := netip.ParseAddr(host)
	return err == nil || hostName.MatchString(host)
}
