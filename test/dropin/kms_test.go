package dropin

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/sha256"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	kms "k8s.io/kms/pkg/service"

	"github.com/bulkhead-project/bulkhead/test/internal/harness"
)

// With these variables, the test's executable is a KMS v2 provider.
const kmsSocketVariable, kmsSeedVariable = "TEST_KMS_SOCKET", "TEST_KMS_SEED"

func TestMain(m *testing.M) {
	if socket := os.Getenv(kmsSocketVariable); socket != "" {
		fmt.Fprintln(os.Stderr, serveKMS(socket, os.Getenv(kmsSeedVariable)))
		os.Exit(1)
	}
	m.Run()
}

func serveKMS(socket, seed string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // It ends with the test's process.
		os.Exit(0)
	}()
	key := sha256.Sum256([]byte(seed))
	block, err := aes.NewCipher(key[:])
	if err != nil {
		return err
	}
	gcm, err := cipher.NewGCMWithRandomNonce(block)
	if err != nil {
		return err
	}
	return kms.NewGRPCService(socket, time.Minute, vault{gcm}).ListenAndServe()
}

type vault struct{ gcm cipher.AEAD }

func (v vault) Status(context.Context) (*kms.StatusResponse, error) {
	return &kms.StatusResponse{Version: "v2", Healthz: "ok", KeyID: "1"}, nil
}

func (v vault) Encrypt(_ context.Context, _ string, data []byte) (*kms.EncryptResponse, error) {
	return &kms.EncryptResponse{Ciphertext: v.gcm.Seal(nil, nil, data, nil), KeyID: "1"}, nil
}

func (v vault) Decrypt(_ context.Context, _ string, request *kms.DecryptRequest) ([]byte, error) {
	return v.gcm.Open(nil, nil, request.Ciphertext, nil)
}

// kmsProcess is a provider that can be killed and started again.
type kmsProcess struct {
	t       *testing.T
	socket  string
	command *exec.Cmd
}

func startKMS(t *testing.T) *kmsProcess {
	k := &kmsProcess{t: t, socket: filepath.Join(harness.ShortTempDir(t), "kms")}
	t.Cleanup(k.kill)
	k.start("right")
	return k
}

func (k *kmsProcess) provider() string {
	return fmt.Sprintf(`{kms: {apiVersion: v2, name: vault, endpoint: "unix://%s", timeout: 1s}}`, k.socket)
}

// start serves the key that follows from seed.
func (k *kmsProcess) start(seed string) {
	self, err := os.Executable()
	check(k.t, err)
	k.command = exec.Command(self)
	k.command.Env = append(os.Environ(), kmsSocketVariable+"="+k.socket, kmsSeedVariable+"="+seed)
	_, err = k.command.StdinPipe()
	check(k.t, err)
	check(k.t, k.command.Start())
	eventually(k.t, func() error {
		connection, err := net.Dial("unix", k.socket)
		if err != nil {
			return err
		}
		return connection.Close()
	})
}

func (k *kmsProcess) kill() {
	if k.command != nil {
		_, _ = k.command.Process.Kill(), k.command.Wait() // Its end is all that matters.
		check(k.t, os.Remove(k.socket))
		k.command = nil
	}
}
