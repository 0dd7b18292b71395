package supervisor

import (
	"os"

	"github.com/hashicorp/go-hclog"

	bulkheadv1 "github.com/bulkhead-project/bulkhead/sdk/proto/bulkhead/v1"
)

// inherited lists the variables that plugins get from the host. The rest may hold another plugin's
// secrets, as BULKHEAD_* settings do, or steer a client library behind its config's back.
var inherited = []string{
	"PATH", "HOME", "USER", "TMPDIR", "TZ", "LANG", "LC_ALL",
	"SSL_CERT_FILE", "SSL_CERT_DIR",
	"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
	"GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG", "GOTRACEBACK", "GORACE", "GOCOVERDIR", "GOFIPS140",
}

func environment(logger hclog.Logger) []string {
	variables := []string{bulkheadv1.LogLevelVariable + "=" + logger.GetLevel().String()}
	for _, name := range inherited {
		if value, ok := os.LookupEnv(name); ok {
			variables = append(variables, name+"="+value)
		}
	}
	return variables
}
