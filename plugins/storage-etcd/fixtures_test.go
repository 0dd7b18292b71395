package main

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/config"
	"github.com/bulkhead-project/bulkhead/plugins/storage-etcd/internal/embedded"
	"github.com/bulkhead-project/bulkhead/sdk/plugin"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

func TestMain(m *testing.M) {
	embedded.SetProcessDefaults() // before any etcd runs
	goleak.VerifyTestMain(m)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func bounded(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return ctx
}

func hosted(dir string) plugin.Env {
	return plugin.Env{
		DataDir: dir, Logger: hclog.NewNullLogger(), StoragePrefix: "/registry", Host: plugin.Host{ID: "host"},
	}
}

func mustStart(t *testing.T, dir string, settings config.Config) plugin.Instance[storage.Store] {
	t.Helper()
	must(t, settings.Validate())
	instance, err := start(bounded(t), hosted(dir), settings)
	must(t, err)
	t.Cleanup(func() { must(t, instance.Stop(context.Background())) })
	if external := len(settings.Endpoints) > 0; instance.Private == external {
		t.Errorf("external is %t, and so is Private", external)
	}
	return instance
}

// put stores a value whatever the key holds, and returns the revision.
func put(t *testing.T, store storage.Store, key, value string) int64 {
	t.Helper()
	outcome, err := store.Commit(bounded(t), storage.Write{
		Key: key, Value: []byte(value), IfRevision: get(t, store, key).Revision,
	})
	if err != nil || !outcome.Committed {
		t.Fatalf("writing %q: %+v, %v", key, outcome, err)
	}
	return outcome.Revision
}

func get(t *testing.T, store storage.Store, key string) storage.Item {
	t.Helper()
	item, _, err := store.Get(bounded(t), key)
	must(t, err)
	return item
}

func readAt(t *testing.T, store storage.Store, revision int64) error {
	return store.Range(bounded(t), storage.RangeRequest{Revision: revision}, func(storage.Page) error { return nil })
}

// cluster is an etcd on loopback that wants a client certificate and a password.
type cluster struct {
	*embed.Etcd
	settings config.Config
	stop     func()
}

func memberConfig(t *testing.T, scheme string) *embed.Config {
	address := []url.URL{{Scheme: scheme, Host: "127.0.0.1:0"}}
	server := embed.NewConfig()
	server.Dir = filepath.Join(t.TempDir(), "data")
	server.ListenPeerUrls, server.ListenClientUrls, server.AdvertiseClientUrls = nil, address, address
	server.TickMs, server.ElectionMs, server.BcryptCost, server.UnsafeNoFsync = 10, 50, 4, true
	server.EnableGRPCGateway = false
	server.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	return server
}

func startCluster(t *testing.T, quotaBytes int64) *cluster {
	t.Helper()
	dir := t.TempDir()
	certFile, keyFile := writeCertificate(t, dir)
	server := memberConfig(t, "https")
	server.ClientTLSInfo = transport.TLSInfo{
		CertFile: certFile, KeyFile: keyFile, TrustedCAFile: certFile, ClientCertAuth: true,
	}
	server.QuotaBackendBytes = quotaBytes
	etcd, err := embed.StartEtcd(server)
	must(t, err)
	c := &cluster{Etcd: etcd, stop: sync.OnceFunc(etcd.Close)}
	t.Cleanup(c.stop)
	<-etcd.Server.ReadyNotify()

	admin, ctx := v3client.New(etcd.Server), bounded(t)
	defer func() { _ = admin.Close() }()
	for user, role := range map[string]string{"root": "root", "limited": "data", "nobody": "nothing"} {
		_, err = admin.RoleAdd(ctx, role)
		must(t, err)
		_, err = admin.UserAdd(ctx, user, "open sesame")
		must(t, err)
		_, err = admin.UserGrantRole(ctx, user, role)
		must(t, err)
	}
	_, err = admin.RoleGrantPermission(ctx, "data", "\x00", "\x00", clientv3.PermissionType(clientv3.PermReadWrite))
	must(t, err)
	_, err = etcd.Server.AuthEnable(ctx, &pb.AuthEnableRequest{})
	must(t, err)

	c.settings = config.Defaults()
	c.settings.Endpoints = []string{"https://" + etcd.Clients[0].Addr().String()}
	c.settings.TLS = config.TLS{CAFile: certFile, CertFile: certFile, KeyFile: keyFile}
	c.settings.Username, c.settings.PasswordFile = "root", filepath.Join(dir, "password")
	must(t, os.WriteFile(c.settings.PasswordFile, []byte("\uFEFFopen sesame\r\n\r\n"), 0o600))
	return c
}

// writeCertificate writes one self-signed certificate that serves as authority, server and client.
func writeCertificate(t *testing.T, dir string) (certFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:        true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must(t, err)
	encodedKey, err := x509.MarshalPKCS8PrivateKey(key)
	must(t, err)
	certFile, keyFile = filepath.Join(dir, "cert.pem"), filepath.Join(dir, "key.pem")
	must(t, os.WriteFile(certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	must(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: encodedKey}), 0o600))
	return certFile, keyFile
}
