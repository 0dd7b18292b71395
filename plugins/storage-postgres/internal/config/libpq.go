package config

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

// withoutEffect are libpq's parameters that change nothing here. The plugin sends only bytes, uses the one
// server that accepts writes, and logs in by neither GSSAPI nor OAuth.
var withoutEffect = []string{
	"client_encoding", "load_balance_hosts", "sslcompression", "gsslib", "gssdelegation",
	"oauth_issuer", "oauth_client_id", "oauth_client_secret", "oauth_scope",
}

// harmless holds the only values that can be met of parameters which demand what the driver can't do.
// To ignore another value would drop what the operator asked for.
var harmless = map[string][]string{
	"gssencmode":       {"", "disable", "prefer"},
	"replication":      {"", "0", "false", "no", "off"},
	"requirepeer":      {""},
	"requiressl":       {"", "0"},
	"sslkeylogfile":    {""},
	"scram_client_key": {""},
	"scram_server_key": {""},
}

// parameters are those of a DSN that the driver does not know, and would send to the server as settings.
type parameters map[string]string

func (p parameters) take(name string) string {
	value := p[name]
	delete(p, name)
	return value
}

// applyLibpq acts on those of libpq's parameters that the driver lacks, and removes them from the settings.
func applyLibpq(connection *pgconn.Config) error {
	p := parameters(connection.RuntimeParams)
	for _, name := range withoutEffect {
		p.take(name)
	}
	for _, name := range slices.Sorted(maps.Keys(harmless)) {
		if !slices.Contains(harmless[name], p.take(name)) {
			return fmt.Errorf("sets %s to what this plugin can't do: remove it "+
				"(sslmode and a password or a certificate protect the link)", name)
		}
	}
	if fallback := p.take("fallback_application_name"); fallback != "" && p["application_name"] == "" {
		p["application_name"] = fallback
	}
	servers := []*pgconn.FallbackConfig{{Host: connection.Host, Port: connection.Port, TLSConfig: connection.TLSConfig}}
	servers = append(servers, connection.Fallbacks...)
	dialer, err := p.dialer()
	if err != nil {
		return err
	}
	dialer.Timeout = connection.ConnectTimeout
	connection.DialFunc = dialer.DialContext
	if connection.LookupFunc, err = p.lookup(servers, connection.LookupFunc); err != nil {
		return err
	}
	return p.restrictTLS(servers)
}

func (p parameters) dialer() (*net.Dialer, error) {
	numbers := map[string]int{"keepalives": 1}
	names := []string{"keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout"}
	for _, name := range names {
		text := p.take(name)
		if text == "" {
			continue
		}
		number, err := strconv.Atoi(text)
		if err != nil {
			return nil, fmt.Errorf("has a %s that is not a whole number", name)
		}
		numbers[name] = max(number, 0)
	}
	dialer := &net.Dialer{KeepAlive: -1, KeepAliveConfig: net.KeepAliveConfig{
		Enable:   numbers["keepalives"] != 0,
		Idle:     time.Duration(numbers["keepalives_idle"]) * time.Second,
		Interval: time.Duration(numbers["keepalives_interval"]) * time.Second,
		Count:    numbers["keepalives_count"],
	}}
	const tcpUserTimeout = 0x12 // Only Linux has this option, and libpq ignores it elsewhere too.
	dialer.Control = func(network, _ string, socket syscall.RawConn) (failure error) {
		if numbers["tcp_user_timeout"] == 0 || network == "unix" || runtime.GOOS != "linux" {
			return nil
		}
		err := socket.Control(func(fd uintptr) {
			failure = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, tcpUserTimeout, numbers["tcp_user_timeout"])
		})
		return errors.Join(err, failure)
	}
	return dialer, nil
}

// lookup gives each host its hostaddr. The host's name still verifies the certificate.
func (p parameters) lookup(servers []*pgconn.FallbackConfig, resolve pgconn.LookupFunc) (pgconn.LookupFunc, error) {
	list := p.take("hostaddr")
	if list == "" {
		return resolve, nil
	}
	// The driver lists a server twice if it may try both with and without TLS.
	servers = slices.CompactFunc(slices.Clone(servers), func(a, b *pgconn.FallbackConfig) bool {
		return a.Host == b.Host && a.Port == b.Port && (a.TLSConfig == nil) != (b.TLSConfig == nil)
	})
	addresses := strings.Split(list, ",")
	if len(addresses) != len(servers) {
		return nil, errors.New("must have one hostaddr for each host")
	}
	fixed := map[string][]string{}
	for i, address := range addresses {
		if address == "" {
			continue
		}
		if _, err := netip.ParseAddr(address); err != nil {
			return nil, errors.New("has a hostaddr that is not an IP address")
		}
		fixed[servers[i].Host] = append(fixed[servers[i].Host], address)
	}
	return func(ctx context.Context, host string) ([]string, error) {
		if addresses, found := fixed[host]; found {
			return addresses, nil
		}
		return resolve(ctx, host)
	}, nil
}

var tlsVersions = map[string]uint16{
	"": 0, "tlsv1": tls.VersionTLS10, "tlsv1.1": tls.VersionTLS11, "tlsv1.2": tls.VersionTLS12,
	"tlsv1.3": tls.VersionTLS13,
}

func (p parameters) restrictTLS(servers []*pgconn.FallbackConfig) error {
	least, leastKnown := tlsVersions[strings.ToLower(p.take("ssl_min_protocol_version"))]
	most, mostKnown := tlsVersions[strings.ToLower(p.take("ssl_max_protocol_version"))]
	if !leastKnown || !mostKnown {
		return errors.New("has an unknown ssl_min_protocol_version or ssl_max_protocol_version: " +
			"write TLSv1.2 or TLSv1.3")
	}
	lists := revocationLists{file: p.take("sslcrl"), dir: p.take("sslcrldir")}
	if _, err := lists.read(); err != nil {
		return fmt.Errorf("names a list that can't be used: %w", err)
	}
	for _, server := range servers {
		if server.TLSConfig != nil {
			server.TLSConfig.MinVersion, server.TLSConfig.MaxVersion = least, most
			server.TLSConfig.VerifyConnection = lists.verify
		}
	}
	return nil
}

// revocationLists are read again for each connection, as libpq reads them.
type revocationLists struct{ file, dir string }

func (r revocationLists) read() (lists []*x509.RevocationList, err error) {
	var paths []string
	if r.file != "" {
		paths = append(paths, r.file)
	}
	if r.dir != "" {
		// These are the names that `openssl rehash` gives.
		hashed, _ := filepath.Glob(filepath.Join(r.dir, "*.r[0-9]*"))
		if len(hashed) == 0 {
			return nil, errors.New("sslcrldir holds no list: run `openssl rehash` on it")
		}
		paths = append(paths, hashed...)
	}
	for _, path := range paths {
		text, err := textfile.ReadSecret(path) // The path is part of the DSN.
		if err != nil {
			return nil, fmt.Errorf("sslcrl or sslcrldir: %w", cmp.Or(errors.Unwrap(err), err))
		}
		before := len(lists)
		for block, more := pem.Decode(text); block != nil; block, more = pem.Decode(more) {
			if block.Type != "X509 CRL" {
				continue
			}
			list, err := x509.ParseRevocationList(block.Bytes)
			if err != nil {
				return nil, fmt.Errorf("sslcrl or sslcrldir: %w", err)
			}
			lists = append(lists, list)
		}
		if len(lists) == before {
			return nil, errors.New("a file of sslcrl or sslcrldir holds no revocation list in PEM")
		}
	}
	return lists, nil
}

func (r revocationLists) verify(state tls.ConnectionState) error {
	lists, err := r.read()
	for _, certificate := range slices.Concat(append(state.VerifiedChains, state.PeerCertificates)...) {
		names := func(entry x509.RevocationListEntry) bool {
			return entry.SerialNumber.Cmp(certificate.SerialNumber) == 0
		}
		for _, list := range lists {
			sameIssuer := bytes.Equal(list.RawIssuer, certificate.RawIssuer)
			if sameIssuer && slices.ContainsFunc(list.RevokedCertificateEntries, names) {
				return fmt.Errorf("the certificate of %q has been revoked", certificate.Subject)
			}
		}
	}
	return err
}
