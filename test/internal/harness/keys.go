package harness

import (
	"os"
	"path/filepath"
)

// copyKeys gives a further host the files that released hosts share, which admit it to today's too.
func copyKeys(fromDataDir, toDataDir string) error {
	if err := os.MkdirAll(filepath.Join(toDataDir, "pki"), 0o700); err != nil {
		return err
	}
	for _, name := range []string{"ca.crt", "ca.key", "service-account.key"} {
		content, err := os.ReadFile(filepath.Join(fromDataDir, "pki", name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(toDataDir, "pki", name), content, 0o600); err != nil {
			return err
		}
	}
	return nil
}
