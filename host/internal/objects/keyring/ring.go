package keyring

import (
	"cmp"
	"context"
	"crypto/hpke"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
)

// ErrLocal is the answer of a Local ring to whatever needs the store.
var ErrLocal = errors.New("under the name kube-apiserver, the flags name the keys, and the store holds none")

// Options say where a host's keys are.
type Options struct {
	DataDir string
	// SigningKeyFile is the operator's key for tokens, if there is one.
	SigningKeyFile string
	// Local keeps the keys in the directory's PEM files alone.
	Local  bool
	Logger hclog.Logger
}

// Ring is one host's view of the keyring.
type Ring struct {
	options Options
	folder  folder
	link    Link
	held    atomic.Pointer[holding]
	// founded is false while the keys are only this host's offer to a store that may have others.
	founded atomic.Bool
	// inherits says that the directory served the cluster before it had a keyring, so that clients may
	// depend on its keys.
	inherits atomic.Bool
	// bound says that the directory has served a lasting store.
	bound bool
	// joins says that the directory has a cluster key, and no copy that it opens.
	joins bool
	// private opens the cluster keys that are handed to this host, which shows public to the others.
	private hpke.PrivateKey
	public  string

	// syncing orders the changes of held, and guards seen.
	syncing chan struct{}
	seen    sighting

	// filing guards the folder, and the fields below it.
	filing sync.Mutex
	// shown is what the PEM files showed when they were last written. It is nil if that is not known.
	shown, saved *Keys
	// opened is what Open made of the folder, until the store has been read.
	opened *Keys
	// inspected is false from a start or a reload until save has looked for outdated files.
	inspected bool

	// passing orders the passes.
	passing  chan struct{}
	presence presence
}

type holding struct {
	keys    *Keys
	changed chan struct{}
}

// Open reads the data directory, and writes nothing. Until Unlock, the keys may not be the cluster's.
func Open(options Options) (*Ring, error) {
	r := &Ring{
		options: options, folder: folder{datadir.PKI(options.DataDir), options.Logger},
		syncing: make(chan struct{}, 1), passing: make(chan struct{}, 1),
	}
	keys := freeze(contents{ID: rand.Text()})
	edited := true
	if !options.Local {
		filed, err := r.folder.clusterKeys(keyFileName)
		if err != nil {
			return nil, withAdvice(err)
		}
		record, _ := datadir.Read(options.DataDir) // Whoever opens the directory judges it.
		r.bound = record.Use != ""
		copied, settled, err := r.folder.readCopy(filed)
		// A copy that came to a new directory without the PEM files is no order to replace the cluster's keys.
		settled = settled && (r.bound || r.folder.hasPEMFiles())
		switch {
		case err != nil:
			return nil, withAdvice(err)
		case copied == nil:
			offered, _ := r.folder.clusterKeys(keyFileName + pending) // A store may yet take it.
			cluster := append(append(filed, offered...), randomKey(Cluster))[0]
			keys, r.joins = keys.add(cluster, Adopted), len(filed) > 0
			r.inherits.Store(r.bound && !r.folder.hasCopy())
		case settled:
			r.shown, r.saved = copied, copied
			fallthrough
		default:
			keys, edited = copied, settled
			r.founded.Store(true)
		}
	}
	var err error
	if edited {
		keys, err = r.folder.edits(cmp.Or(r.shown, &Keys{}), keys, options.SigningKeyFile)
	}
	if err == nil {
		keys, err = keys.completed(options.SigningKeyFile)
	}
	if err != nil {
		return nil, err
	}
	if r.private, err = handoverKEM.GenerateKey(); err != nil {
		return nil, err
	}
	r.public = base64.StdEncoding.EncodeToString(r.private.PublicKey().Bytes())
	r.opened = keys
	r.held.Store(&holding{keys, make(chan struct{})})
	return r, nil
}

// Keys returns the keys as they are now. The pointer changes only when they do.
func (r *Ring) Keys() *Keys { return r.held.Load().keys }

// Changed is closed at the next change. Take it before the Keys.
func (r *Ring) Changed() <-chan struct{} { return r.held.Load().changed }

// Stored is false for a Local ring.
func (r *Ring) Stored() bool { return !r.options.Local }

// Founded reports whether the store has, or has had, these keys. A full one may not.
func (r *Ring) Founded() bool { return r.founded.Load() }

// Joins reports whether the directory was given a cluster key, and has yet to learn the others from the store.
func (r *Ring) Joins() bool { return r.joins }

// hold needs syncing.
func (r *Ring) hold(keys *Keys) {
	if before := r.held.Load(); before.keys.digest != keys.digest {
		r.held.Store(&holding{keys, make(chan struct{})})
		close(before.changed)
	}
}

// completed has all that a host needs to sign.
func (k *Keys) completed(signingKeyFile string) (*Keys, error) {
	if _, found := k.Current(Account); !found && signingKeyFile == "" {
		key, err := generate(Account)
		if err != nil {
			return nil, err
		}
		k = k.add(key, Adopted)
	}
	if _, found := k.Current(Authority); !found {
		key, err := generateSuccessor(Authority)
		if err != nil {
			return nil, err
		}
		k = k.add(key, Adopted)
	}
	return k.renewed()
}

// Edited returns the keys with what the operator has changed in the PEM files, for a reload. It changes nothing.
func (r *Ring) Edited(signingKeyFile string) (keys *Keys, err error) {
	r.filing.Lock()
	defer r.filing.Unlock()
	if keys = r.Keys(); r.shown != nil {
		if keys, err = r.folder.edits(r.shown, keys, signingKeyFile); err != nil {
			return nil, err
		}
	}
	return keys.completed(signingKeyFile)
}

// Take makes what Edited returned this host's keys, and tells the store. If that fails, Follow does it later.
func (r *Ring) Take(ctx context.Context, edited *Keys, signingKeyFile string) error {
	// Most reloads change no key, and must not wait for a store that is away.
	if edited == r.Keys() && signingKeyFile == r.options.SigningKeyFile {
		return r.saveInspected()
	}
	r.syncing <- struct{}{}
	r.options.SigningKeyFile = signingKeyFile
	before := r.Keys()
	if edited.SameRing(before) {
		r.hold(before.join(edited))
	}
	<-r.syncing
	if err := r.saveInspected(); err != nil || r.Keys() == before {
		return err
	}
	if err := r.Refresh(ctx); err != nil {
		return fmt.Errorf("other hosts do not have the new keys yet: %w", err)
	}
	return nil
}

func (r *Ring) saveInspected() error {
	r.filing.Lock()
	r.inspected = false
	r.filing.Unlock()
	return r.save()
}

// save brings the folder up to date.
func (r *Ring) save() error {
	r.filing.Lock()
	defer r.filing.Unlock()
	founded := r.founded.Load() // Keys that are loaded after this are the founded ones.
	keys := r.Keys()
	if !r.inspected && r.shown != nil && r.folder.reportOutdated(r.shown, keys) {
		r.shown = nil
	}
	r.inspected = true
	if !founded && r.shown == keys {
		return nil
	}
	if !founded {
		if err := r.folder.show(r.shown, keys); err != nil {
			return err
		}
		r.shown = keys
		r.inherits.Store(true)
		return nil
	}
	// A running host may be the last to know the cluster key.
	lost := r.saved != nil && !r.folder.has(keyFileName)
	if r.saved == keys && r.shown != nil && !lost {
		return nil
	}
	if lost {
		r.options.Logger.Warn("the cluster key was removed, and is being written again",
			"file", r.folder.path(keyFileName))
	}
	if !keys.SameRing(r.saved) {
		if err := r.folder.setAsideOther(keys); err != nil {
			return err
		}
	}
	shown := r.shown
	if !r.folder.hasCopy() {
		shown = nil
	}
	err := r.folder.save(shown, keys)
	if err == nil {
		r.shown, r.saved = keys, keys
	} else if r.folder.has(copyName + pending) {
		r.shown, r.saved = nil, nil
	}
	return err
}

func diskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}
