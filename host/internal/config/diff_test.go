package config

import "testing"

func TestOnlyLiveSettingsChangeWithoutARestart(t *testing.T) {
	old := mustLoad(t, "dataDir: /data", Sources{})
	next := mustLoad(t, `
dataDir: /data
listen: 127.0.0.1:1
plugins: {cacher: {enabled: false}}
log: {level: debug, format: json}
authentication: {webhook: {cacheTTL: 1s}}
kubelet: {addressTypes: [InternalIP]}
`, Sources{})
	expect(t, "the differences", changedKeys(old, next),
		[]string{"listen", "plugins", "log.level", "log.format", "authentication.webhook.cacheTTL",
			"kubelet.addressTypes"})
	expect(t, "what needs a restart", needRestart(old, next), []string{"listen", "log.format", "kubelet.addressTypes"})
	expect(t, "what needs a restart with no change", needRestart(old, old), nil)
}
