package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connection(t *testing.T, dsn string) *pgconn.Config {
	t.Helper()
	pool, err := Config{DSN: dsn}.Pool()
	must(t, err)
	return &pool.ConnConfig.Config
}

func TestLibpqParametersDoNotReachTheServer(t *testing.T) {
	got := connection(t, `host=127.0.0.1 keepalives=1 keepalives_idle=1 keepalives_interval=1 keepalives_count=1
		tcp_user_timeout=1 client_encoding=auto replication=off gssencmode=prefer sslcompression=0 gsslib=gssapi
		gssdelegation=0 load_balance_hosts=random ssl_min_protocol_version=TLSv1.3 ssl_max_protocol_version=TLSv1.3
		channel_binding=prefer sslsni=1 target_session_attrs=any krbsrvname=postgres sslmode=require`)
	if len(got.RuntimeParams) != 0 || got.TLSConfig.MinVersion != tls.VersionTLS13 {
		t.Errorf("the server gets %v, over TLS from version %x", got.RuntimeParams, got.TLSConfig.MinVersion)
	}
}

func TestKeepalives(t *testing.T) {
	dialer, err := parameters{"keepalives_idle": "30", "keepalives_interval": "5", "keepalives_count": "3"}.dialer()
	must(t, err)
	want := net.KeepAliveConfig{Enable: true, Idle: 30 * time.Second, Interval: 5 * time.Second, Count: 3}
	if dialer.KeepAliveConfig != want {
		t.Errorf("got %+v, want %+v", dialer.KeepAliveConfig, want)
	}
	dialer, err = parameters{"keepalives": "0"}.dialer()
	if must(t, err); dialer.KeepAliveConfig.Enable || dialer.KeepAlive >= 0 {
		t.Error("keepalives=0 leaves them on")
	}
}

func TestHostaddr(t *testing.T) {
	for dsn, host := range map[string]string{
		"hostaddr=127.0.0.2":                              "127.0.0.2",
		"postgres:///db?hostaddr=127.0.0.2":               "127.0.0.2",
		"host=a.test,b.test hostaddr=127.0.0.2,127.0.0.3": "a.test",
	} {
		got := connection(t, dsn)
		addresses, err := got.LookupFunc(t.Context(), host)
		if err != nil || got.Host != host || !slices.Equal(addresses, []string{"127.0.0.2"}) {
			t.Errorf("%s: the host %s is at %v (%v)", dsn, got.Host, addresses, err)
		}
	}
}

func TestParametersThatCannotBeMetAreNamed(t *testing.T) {
	for _, pair := range []string{
		"gssencmode=require", "requirepeer=hunter2", "replication=database", "keepalives_idle=hunter2",
		"hostaddr=hunter2", "ssl_min_protocol_version=hunter2", "sslcrl=/hunter2", "sslcrldir=/hunter2",
	} {
		name, _, _ := strings.Cut(pair, "=")
		err := Config{DSN: "host=127.0.0.1 " + pair}.Validate()
		if err == nil || !strings.Contains(err.Error(), name) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got error %v, want its name and not its value", pair, err)
		}
	}
}

func TestRevokedCertificate(t *testing.T) {
	_, key, err := ed25519.GenerateKey(rand.Reader)
	must(t, err)
	issuer := &x509.Certificate{RawSubject: []byte{0x30, 0}, SubjectKeyId: []byte{1}, KeyUsage: x509.KeyUsageCRLSign}
	list, err := x509.CreateRevocationList(rand.Reader, &x509.RevocationList{
		Number: big.NewInt(1), ThisUpdate: time.Now(), NextUpdate: time.Now().Add(time.Hour),
		RevokedCertificateEntries: []x509.RevocationListEntry{{SerialNumber: big.NewInt(7), RevocationTime: time.Now()}},
	}, issuer, key)
	must(t, err)
	file := filepath.Join(t.TempDir(), "0123abcd.r0")
	must(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "X509 CRL", Bytes: list}), 0o600))
	for _, pair := range []string{"sslcrl=" + file, "sslcrldir=" + filepath.Dir(file)} {
		verify := connection(t, "host=127.0.0.1 sslmode=require "+pair).TLSConfig.VerifyConnection
		for serial, revoked := range map[int64]bool{7: true, 8: false} {
			presented := &x509.Certificate{RawIssuer: issuer.RawSubject, SerialNumber: big.NewInt(serial)}
			err := verify(tls.ConnectionState{PeerCertificates: []*x509.Certificate{presented}})
			if (err != nil) != revoked {
				t.Errorf("%s, serial number %d: %v", pair, serial, err)
			}
		}
	}
}
