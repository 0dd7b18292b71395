package config

import (
	"path/filepath"
	"slices"
	"time"
)

// StandardOutput may stand for the path of the audit log.
const StandardOutput = "-"

// Audit says which requests are recorded, and where. Zero turns each limit off.
type Audit struct {
	PolicyFile string `koanf:"policyFile" path:"true"`
	// Path is never empty beside a PolicyFile.
	Path       string        `koanf:"path" path:"output"`
	MaxSizeMB  int           `koanf:"maxSizeMB"`
	MaxBackups int           `koanf:"maxBackups"`
	MaxAge     time.Duration `koanf:"maxAge"`
	Compress   bool          `koanf:"compress"`
}

func (v *validator) audit(s *Settings) {
	a := &s.Audit
	v.require(a.PolicyFile != "" || a.Path == "", "audit.path", "has no effect without audit.policyFile")
	v.require(a.PolicyFile == "" || slices.Contains(s.Chain, "audit"), "audit.policyFile", "has no effect without the audit stage; add it to chain")
	v.require(a.MaxSizeMB >= 0, "audit.maxSizeMB", "can't be negative")
	v.require(a.MaxBackups >= 0, "audit.maxBackups", "can't be negative")
	v.require(a.MaxAge >= 0 && a.MaxAge%(24*time.Hour) == 0, "audit.maxAge", "must be a whole number of days, such as 720h, but is %s", a.MaxAge)
	if a.PolicyFile != "" && a.Path == "" {
		a.Path = filepath.Join(s.DataDir, "audit.log")
	}
}
