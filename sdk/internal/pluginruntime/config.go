package pluginruntime

import "github.com/bulkhead-project/bulkhead/sdk/configdecode"

// DecodeConfig lays a JSON object over a plugin's defaults, which it does not modify.
func DecodeConfig[Config any](defaults Config, encoded []byte) (Config, error) {
	return configdecode.DecodeJSON(defaults, encoded)
}
