package routes

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/bulkhead-project/bulkhead/host/internal/api/chain"
	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/keyring"
)

// None of these routes gives out a key, or takes one.
const (
	// KeysPath serves a KeyList.
	KeysPath = "/bulkhead/v1/keys"
	// RotatePath and RetirePath take a POST with KeyParameter, and answer with a KeyEvent on each line.
	RotatePath = chain.RotatePath
	RetirePath = chain.RetirePath
	// KeyParameter is the kind of key.
	KeyParameter = "key"
)

var (
	toListKeys   = onResource("list", ownGroup, "keys")
	toChangeKeys = onResource("update", ownGroup, "keys")
)

// KeyList is the cluster's keys, and the hosts that use them.
type KeyList struct {
	Keys []KeyInfo `json:"keys"`
	// SigningKeyFile is the operator's key that signs tokens on this host, if there is one.
	SigningKeyFile string     `json:"signingKeyFile,omitempty"`
	Hosts          []LiveHost `json:"hosts"`
	// Strangers describe the live servers that lack the keys.
	Strangers []string `json:"strangers,omitempty"`
	// Warning says why the hosts are not all known.
	Warning string `json:"warning,omitempty"`
}

// KeyInfo describes one key.
type KeyInfo struct {
	Kind keyring.Kind `json:"kind"`
	ID   string       `json:"id"`
	// Use is current, next or earlier.
	Use     string    `json:"use"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
}

// LiveHost is a host, and whether it has put all the keys in force.
type LiveHost struct {
	keyring.Host
	UpToDate bool `json:"upToDate"`
}

// KeyEvent has one field set. The last event of an answer is Done or Error.
type KeyEvent struct {
	Progress string `json:"progress,omitempty"`
	Done     string `json:"done,omitempty"`
	Error    string `json:"error,omitempty"`
}

func (rt router) serveKeys(w http.ResponseWriter, r *http.Request) {
	keys := rt.Ring.Keys()
	list := KeyList{SigningKeyFile: rt.settings.Authentication.ServiceAccounts.SigningKeyFile}
	for _, kind := range keyring.Kinds {
		current, _ := keys.Current(kind)
		for _, key := range keys.Of(kind) {
			info := KeyInfo{Kind: kind, ID: key.ID, Use: "earlier", Created: key.Created}
			switch {
			case kind == keyring.Account && list.SigningKeyFile != "":
			case key.ID == current.ID:
				info.Use = "current"
			case key.State == keyring.Staged:
				info.Use = "next"
			}
			if kind == keyring.Authority {
				info.Expires = key.Cert().NotAfter
			}
			list.Keys = append(list.Keys, info)
		}
	}
	hosts, err := rt.Ring.Hosts(r.Context())
	for _, host := range hosts {
		list.Hosts = append(list.Hosts, LiveHost{Host: host, UpToDate: host.Has(keys)})
	}
	if err == nil {
		list.Strangers, err = rt.Ring.Strangers(r.Context())
	}
	if err != nil {
		list.Warning = err.Error()
	}
	writeJSON(w, r, list)
}

func (rt router) serveRotate(w http.ResponseWriter, r *http.Request) {
	kind := keyring.Kind(r.URL.Query().Get(KeyParameter))
	_, exists := rt.Ring.Keys().Current(kind)
	var refusal string
	switch {
	case !slices.Contains(keyring.Kinds, kind):
		refusal = fmt.Sprintf("there is no key %q; the keys are %q", kind, keyring.Kinds)
	case !rt.Ring.Stored():
		refusal = keyring.ErrLocal.Error()
	case kind == keyring.Account && rt.settings.Authentication.ServiceAccounts.SigningKeyFile != "":
		refusal = "tokens are signed by your authentication.serviceAccounts.signingKeyFile; " +
			"name a new key there, and the old one in keyFiles, and reload"
	case !exists:
		refusal = "there is no " + string(kind) + " key to rotate, since Secrets are not sealed by one yet"
	}
	rt.changeKeys(w, r, refusal, func(ctx context.Context, progress func(string)) (string, error) {
		key, err := rt.Ring.Rotate(ctx, kind, progress)
		if err != nil {
			return "", err
		}
		rt.Logger.Info("rotated a key", "key", kind, "id", key.ID)
		if kind == keyring.Sealing && rt.Reseal != nil {
			err = rt.Reseal(ctx, resealProgress(progress))
		}
		return fmt.Sprintf("every host now uses %s key %s", kind, key.ID), err
	})
}

// resealProgress tells of the first step, the last, and one each second.
func resealProgress(progress func(string)) func(done, total int) {
	var mu sync.Mutex
	var told time.Time
	return func(done, total int) {
		mu.Lock()
		defer mu.Unlock()
		if done == total || time.Since(told) >= time.Second {
			told = time.Now()
			progress(fmt.Sprintf("resealed %d of %d", done, total))
		}
	}
}

func (rt router) serveRetire(w http.ResponseWriter, r *http.Request) {
	kind := keyring.Kind(r.URL.Query().Get(KeyParameter))
	var refusal string
	switch {
	case kind != keyring.Authority && kind != keyring.Account:
		refusal = fmt.Sprintf("only %s and %s keys can be retired; the others are kept, since history and "+
			"backups may need them", keyring.Authority, keyring.Account)
	case !rt.Ring.Stored():
		refusal = keyring.ErrLocal.Error()
	}
	rt.changeKeys(w, r, refusal, func(ctx context.Context, progress func(string)) (string, error) {
		unused := kind == keyring.Account && rt.settings.Authentication.ServiceAccounts.SigningKeyFile != ""
		retired, err := rt.Ring.Retire(ctx, kind, unused, progress)
		if len(retired) == 0 {
			return fmt.Sprintf("there is no earlier %s key", kind), err
		}
		var ids []string
		for _, key := range retired {
			ids = append(ids, key.ID)
		}
		rt.Logger.Info("retired keys", "key", kind, "ids", ids)
		return fmt.Sprintf("no host accepts the earlier %s keys %s any more", kind, ids), err
	})
}

// changeKeys streams the progress of a change, unless there is a refusal.
func (rt router) changeKeys(
	w http.ResponseWriter, r *http.Request, refusal string,
	change func(ctx context.Context, progress func(string)) (string, error),
) {
	if refusal != "" {
		respond.Error(w, r, apierrors.NewBadRequest(refusal))
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(rt.Reloads.Running, cancel)()
	// A client that has gone ends the context.
	send := func(event KeyEvent) {
		_ = json.NewEncoder(w).Encode(event)
		_ = http.NewResponseController(w).Flush()
	}
	w.Header().Set("Content-Type", "application/jsonl")
	_ = http.NewResponseController(w).Flush() // This gives flow control its seat back.
	done, err := change(ctx, func(step string) { send(KeyEvent{Progress: step}) })
	if err != nil {
		send(KeyEvent{Error: err.Error()})
		return
	}
	send(KeyEvent{Done: done})
}
