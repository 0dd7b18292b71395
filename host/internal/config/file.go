package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/bulkhead-project/bulkhead/host/internal/config/yamlfile"
	"github.com/bulkhead-project/bulkhead/sdk/textfile"
)

const maxFileBytes = 1 << 20

// addFile reads the config file at path.
func (l *layer) addFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("reading the config file: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return fmt.Errorf("%s is larger than 1 MiB; is it the config file?", path)
	}
	if err == nil {
		content, err = textfile.Decode(content)
	}
	if err != nil {
		return fmt.Errorf("reading the config file: %w", err)
	}
	root, err := yamlfile.Parse(string(content))
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	base := filepath.Dir(path)
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		base = "" // A pipe has no folder of its own.
	}
	return l.add(root, reader{source: path, hasLines: true, base: base})
}
