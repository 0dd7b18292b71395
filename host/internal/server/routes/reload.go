package routes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/config"
	"github.com/bulkhead-project/bulkhead/host/internal/pluginhost/supervisor"
)

// ReloadPath takes a POST, with a ReloadRequest or no body, and answers with a Reloaded.
const ReloadPath = chain.ReloadPath

const maxReloadRequestBytes = 1 << 20

// ReloadRequest is what the caller takes to be among the server's flags. It sets nothing: it lets
// the server refuse a caller who expects it to apply settings that it will not read.
type ReloadRequest struct {
	// File is the absolute path given as --config.
	File string   `json:"file,omitempty"`
	Sets []string `json:"sets,omitempty"`
}

// Reloaded is what a reload changed.
type Reloaded struct {
	// Settings holds the keys, outside plugins, whose values changed.
	Settings []string            `json:"settings,omitempty"`
	Plugins  []supervisor.Change `json:"plugins,omitempty"`
	// Warnings tell what is amiss although the reload was applied.
	Warnings []string `json:"warnings,omitempty"`
}

// LastReload is how the latest reload ended.
type LastReload struct {
	Time time.Time `json:"time"`
	// Error is why it was rejected, if it was.
	Error string `json:"error,omitempty"`
}

var errStopping = errors.New("the server is stopping")

// Reloads takes requests for a reload, runs them one at a time, and reports how each ended.
type Reloads struct {
	// Running ends when the stop begins. Only that cuts a reload short: a client that hangs up must
	// not decide which settings are in force.
	Running context.Context
	Gate    *Gate
	Sources config.Sources
	Logger  hclog.Logger
	// Apply does the work. After an error nothing has changed.
	Apply func(context.Context) (*Reloaded, error)
	// Settle waits, out of turn, for what a reload has only set going.
	Settle func(context.Context) error

	turn sync.Mutex
	last atomic.Pointer[LastReload]
}

// Follow reloads for each signal, until the server stops.
func (l *Reloads) Follow(signals <-chan os.Signal) {
	for {
		select {
		case <-signals:
			_, _ = l.reload() // It logs its outcome.
		case <-l.Running.Done():
			return
		}
	}
}

// InTurn runs change once the server has started, and while no reload or other change runs.
func (l *Reloads) InTurn(ctx context.Context, change func() error) error {
	select {
	case <-l.Gate.opened:
	case <-l.Running.Done():
	case <-ctx.Done():
	}
	l.turn.Lock()
	defer l.turn.Unlock()
	if l.Running.Err() != nil {
		return errStopping
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return change()
}

func (l *Reloads) reload() (reloaded *Reloaded, err error) {
	err = l.InTurn(l.Running, func() error {
		reloaded, err = l.applyAndReport()
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := l.Settle(l.Running); err != nil {
		l.Logger.Warn(err.Error())
		reloaded.Warnings = append(reloaded.Warnings, err.Error())
	}
	return reloaded, nil
}

func (l *Reloads) applyAndReport() (*Reloaded, error) {
	began := time.Now()
	reloaded, err := l.Apply(l.Running)
	if err != nil {
		if l.Running.Err() != nil {
			err = errStopping
		}
		l.last.Store(&LastReload{Time: time.Now(), Error: err.Error()})
		l.Logger.Error("reload rejected; nothing has changed", "error", err)
		return nil, err
	}
	l.last.Store(&LastReload{Time: time.Now()})
	for _, change := range reloaded.Plugins {
		l.Logger.Info("plugin "+change.Action,
			"plugin", change.Name, "changed", strings.Join(change.Changed, ", "), "pid", change.PID)
	}
	for _, warning := range reloaded.Warnings {
		l.Logger.Warn(warning)
	}
	took := time.Since(began).Round(time.Millisecond)
	l.Logger.Info("reloaded", "settings", strings.Join(reloaded.Settings, ", "), "took", took.String())
	return reloaded, nil
}

func (l *Reloads) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var request ReloadRequest
	decoder := json.NewDecoder(io.LimitReader(r.Body, maxReloadRequestBytes))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&request); err != nil && !errors.Is(err, io.EOF) {
		respond.Error(w, r,
			apierrors.NewBadRequest("a reload reads the server's own settings, and needs no body: "+err.Error()))
		return
	}
	var reloaded *Reloaded
	err := l.checkExpectations(request)
	if err == nil {
		reloaded, err = l.reload()
	}
	switch {
	case errors.Is(err, errStopping):
		respond.Error(w, r, apierrors.NewServiceUnavailable(err.Error()))
	case err != nil:
		respond.Error(w, r, &apierrors.StatusError{ErrStatus: metav1.Status{
			Status: metav1.StatusFailure, Code: http.StatusUnprocessableEntity, Reason: metav1.StatusReasonInvalid,
			Message: err.Error(),
		}})
	default:
		writeJSON(w, r, reloaded)
	}
}

func (l *Reloads) checkExpectations(request ReloadRequest) error {
	const because = "a reload reads only the file, variables and flags that the server was started with"
	if request.File != "" && !sameFile(request.File, l.Sources.File) {
		return fmt.Errorf("--config %s is not the server's config file: %s", request.File, because)
	}
	for _, set := range request.Sets {
		if key, _, _ := strings.Cut(set, "="); key != "dataDir" && !slices.Contains(l.Sources.Sets, set) {
			return fmt.Errorf("--set %s is not among the server's flags: %s", key, because)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}
