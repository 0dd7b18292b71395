package listener

import (
	"log"
	"strings"

	"github.com/hashicorp/go-hclog"
)

// connectionLog receives net/http's messages. Most describe a client that hung up or can't speak
// the protocol, such as a port probe, and are debug output.
type connectionLog struct{ logger hclog.Logger }

func newConnectionLog(logger hclog.Logger) *log.Logger {
	return log.New(connectionLog{logger}, "", 0)
}

func (c connectionLog) Write(line []byte) (int, error) {
	message, level := strings.TrimSpace(string(line)), hclog.Debug
	for _, serious := range []string{"http: panic", "http2: panic", "http: Accept error"} {
		if strings.HasPrefix(message, serious) {
			level = hclog.Error
		}
	}
	c.logger.Log(level, message)
	return len(line), nil
}
