package config

import "strings"

// The values of Encryption.SealSecrets.
const (
	SealAuto   = "auto"
	SealAlways = "always"
	SealNever  = "never"
)

// Encryption says what is encrypted at rest.
type Encryption struct {
	// Whether the cluster's own key seals the Secrets, unless `configFile` names them. `auto` does so except in a
	// store that kube-apiserver has served, which it could then not take back. `always` seals those too, and
	// `never` rewrites them in the clear. All hosts need the same.
	SealSecrets string `json:"sealSecrets" default:"auto"`
	// An `EncryptionConfiguration`, in kube-apiserver's format. It decides for the resources that it names.
	ConfigFile string `json:"configFile" path:"true" reload:"live"`
	// Whether a change to that file applies by itself. A reload reads it again in any case.
	AutomaticReload bool `json:"automaticReload" default:"true"`
	// Keys that are lost for good, as in `[aescbc:key1, kms:vault]`. The server then starts without them, and
	// their objects count as damaged, so that they can be deleted.
	LostKeys []string `json:"lostKeys" reload:"live"`
}

func (v *validator) encryption(e Encryption) {
	v.oneOf("encryption.sealSecrets", e.SealSecrets, SealAuto, SealAlways, SealNever)
	v.distinct("encryption.lostKeys", e.LostKeys)
	for _, key := range e.LostKeys {
		v.require(key == "identity" || strings.Contains(key, ":"), "encryption.lostKeys",
			"must name each key as PROVIDER:NAME, as the server's refusal does")
	}
}
