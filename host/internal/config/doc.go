// Package config is the area that owns what a server is told before it runs: its settings (this
// package), its data directory (datadir) and kube-apiserver's flags (kubeflags). It imports no other
// area of the host.
//
// The settings have four layers: the defaults, a file, BULKHEAD_* variables and flags. Each layer is
// checked before it is merged, so that an error can say which layer, and which line, holds the mistake.
package config
