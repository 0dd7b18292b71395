package auth

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
)

// WithAuthenticationFile returns a copy of c in which only that file has been read again.
func (c *Config) WithAuthenticationFile() (*Config, error) {
	next := *c
	if err := next.readAuthenticationFile(c.settings.ConfigFile); err != nil {
		return nil, err
	}
	// As on kube-apiserver. A file that has lost its end must not let strangers in.
	if !reflect.DeepEqual(next.anonymousInFile, c.anonymousInFile) {
		return nil, errors.New("its anonymous section has changed: set that back, or reload the server")
	}
	return &next, nil
}

// WithAuthorizationFile returns a copy of c in which only that file has been read again.
func (c *Config) WithAuthorizationFile(settings config.Authorization) (_ *Config, err error) {
	next := *c
	if next.authorizers, err = readAuthorizers(settings); err != nil {
		return nil, err
	}
	// As on kube-apiserver. A file that has lost its end must not lock the nodes out.
	if next.uses(modeNode) != c.uses(modeNode) {
		return nil, fmt.Errorf("it adds or removes the authorizer %s: set that back, or reload the server", modeNode)
	}
	return &next, nil
}
