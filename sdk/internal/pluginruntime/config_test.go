package pluginruntime

type sampleConfig struct {
	On bool `json:"on"`
}
