// Package bulkheadv1 holds the wire contracts between Bulkhead and its plugins. Plugins written in
// Go use the SDK's other packages and never meet it.
package bulkheadv1

// How the host launches a plugin, in addition to go-plugin's own handshake.
const (
	// ProtocolVersion is the go-plugin protocol version of these contracts.
	ProtocolVersion = 1
	// CookieVariable holds CookieValue in the environment of a process that the host launched.
	CookieVariable = "BULKHEAD_PLUGIN_COOKIE"
	// CookieValue is no secret. It only tells a launch by the host from one by hand.
	CookieValue = "watertight"
	// LogLevelVariable holds the lowest hclog level that the host shows.
	LogLevelVariable = "BULKHEAD_PLUGIN_LOG_LEVEL"
	// LifelineDescriptor is the read end of a pipe that closes when the host is gone. The plugin
	// must then exit.
	LifelineDescriptor = 3
)

// StartDetail names the one detail that Status may give while Start is under way. Its value is work
// that the start is waiting for, and the host waits too for as long as it is given.
const StartDetail = "start"

// Release is the version of Bulkhead that this SDK is part of.
const Release = "0.1.0"
