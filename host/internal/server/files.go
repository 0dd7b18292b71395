package server

import (
	"context"
	"errors"

	authenticationmetrics "k8s.io/apiserver/pkg/server/options/authenticationconfig/metrics"
	authorizationmetrics "k8s.io/apiserver/pkg/server/options/authorizationconfig/metrics"

	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/config/filewatch"
)

// followedFile is a file that applies when it changes, with no reload. Each applies by itself, so that
// a mistake in one holds up no revocation in another.
type followedFile struct {
	setting, path string
	// reread replaces what next has from this file, and reads no other file that the settings name.
	reread func(next *generation) error
	// metrics is nil where kube-apiserver has none.
	metrics *reloadMetrics
}

// reloadMetrics are kube-apiserver's own instruments.
type reloadMetrics struct {
	register         func()
	inForce, applied func(serverID, content string)
	refused          func(serverID string)
}

// followedFiles are those that kube-apiserver follows. The serving certificates
// belong to no generation, and have a loop of their own.
func followedFiles(settings *config.Settings) []followedFile {
	return []followedFile{{
		setting: "authentication.clientCAFile", path: settings.Authentication.ClientCAFile,
		reread: func(next *generation) (err error) {
			next.keys, err = next.keys.WithClientCAFile()
			return err
		},
	}, {
		setting: "authentication.requestHeader.clientCAFile", path: settings.Authentication.RequestHeader.ClientCAFile,
		reread: func(next *generation) (err error) {
			next.keys, err = next.keys.WithProxyCAFile()
			return err
		},
	}, {
		setting: "authentication.configFile", path: settings.Authentication.ConfigFile,
		reread: func(next *generation) (err error) {
			next.access, err = next.access.WithAuthenticationFile()
			return err
		},
		metrics: &reloadMetrics{
			register: authenticationmetrics.RegisterMetrics,
			inForce:  authenticationmetrics.RecordAuthenticationConfigLastConfigInfo,
			applied:  authenticationmetrics.RecordAuthenticationConfigAutomaticReloadSuccess,
			refused:  authenticationmetrics.RecordAuthenticationConfigAutomaticReloadFailure,
		},
	}, {
		setting: "authorization.configFile", path: settings.Authorization.ConfigFile,
		reread: func(next *generation) (err error) {
			next.access, err = next.access.WithAuthorizationFile(settings.Authorization)
			return err
		},
		metrics: &reloadMetrics{
			register: authorizationmetrics.RegisterMetrics,
			inForce:  authorizationmetrics.RecordAuthorizationConfigLastConfigInfo,
			applied:  authorizationmetrics.RecordAuthorizationConfigAutomaticReloadSuccess,
			refused:  authorizationmetrics.RecordAuthorizationConfigAutomaticReloadFailure,
		},
	}, followedEncryption(settings.Encryption)}
}

// fileFollowers comes before the components that read the files, so that it misses no later change.
// A reload reads them all again, and so begins afresh.
func fileFollowers(h *host) component {
	stop := func() {}
	return component{
		Check: func(_, next *generation) error {
			next.followed = map[string]*filewatch.File{}
			for _, file := range followedFiles(next.settings) {
				if file.path != "" {
					next.followed[file.setting] = filewatch.New(file.path)
				}
			}
			return nil
		},
		Prepare: func(_ context.Context, _, next *generation) (change, error) {
			return change{Commit: func() {
				stop()
				following, cancel := context.WithCancel(h.Reloads.Running)
				stop = cancel
				h.Followed.Store(&next.followed)
				for _, file := range followedFiles(next.settings) {
					if watched := next.followed[file.setting]; watched != nil {
						h.follow(following, file, watched)
					}
				}
			}}, nil
		},
	}
}

func (h *host) follow(ctx context.Context, file followedFile, watched *filewatch.File) {
	logger := h.Logger.With("setting", file.setting, "file", file.path)
	if file.metrics != nil {
		file.metrics.register()
		file.metrics.inForce(h.id, string(watched.First()))
	}
	apply := func(content []byte) error {
		return h.amend(ctx, func(next *generation) error {
			if err := file.reread(next); err != nil || watched.Holds(content) {
				return err
			}
			return errors.New("it is still being written")
		})
	}
	go watched.Follow(ctx, apply, func(content []byte, err error) {
		if err != nil {
			logger.Error("a changed file is refused, and its last good content stays in force", "error", err)
		} else {
			logger.Info("applied a changed file")
		}
		switch {
		case file.metrics == nil:
		case err != nil:
			file.metrics.refused(h.id)
		default:
			file.metrics.applied(h.id, string(content))
		}
	})
}
