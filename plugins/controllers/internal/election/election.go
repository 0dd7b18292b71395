// Package election picks the one host that runs the controllers, and none while a controller manager does.
//
// It saves work, and safety does not rest on it: every write of the controllers is conditional, so
// two leaders at once do no harm.
package election

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/bulkhead-project/bulkhead/plugins/controllers/internal/api"
	"github.com/bulkhead-project/bulkhead/sdk/kube"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// ManagerLease is the Lease of kube-controller-manager, in kube-system.
	ManagerLease = "kube-controller-manager"
	ownLease     = "bulkhead-controllers"

	leading = "leading"
	// looksPerLease lets a leader miss a few renewals.
	looksPerLease = 5
	retryPause    = 200 * time.Millisecond
	// releaseTimeout bounds how long a stop waits for the API.
	releaseTimeout = 2 * time.Second
)

var leases = api.Builtin(coordinationv1.GroupName, "leases", true)

// Elector is one candidate.
type Elector struct {
	client   *api.Client
	identity string
	duration time.Duration
	logger   hclog.Logger

	wake         chan struct{}
	state        atomic.Pointer[string]
	own, manager sighting
	// claimed is the last renewal time that this process sent.
	claimed atomic.Pointer[metav1.MicroTime]
}

// New returns a candidate whose Lease lasts for duration, in whole seconds.
func New(client *api.Client, identity string, duration time.Duration, logger hclog.Logger) *Elector {
	wake := make(chan struct{}, 1)
	return &Elector{client: client, identity: identity, duration: duration, logger: logger, wake: wake}
}

// State says whether this candidate leads, or else why not.
func (e *Elector) State() string { return ptr.Deref(e.state.Load(), "starting") }

// Wake has the Leases looked at now. It does not block.
func (e *Elector) Wake() {
	select {
	case e.wake <- struct{}{}:
	default:
	}
}

// Run calls lead for each term, with a context that ends with the term. It returns after ctx and
// lead have ended.
func (e *Elector) Run(ctx context.Context, lead func(context.Context)) {
	var endTerm func()
	resign := func() {
		if endTerm != nil {
			endTerm()
			endTerm = nil
		}
	}
	defer resign()
	for decided := time.Now(); ; {
		began, pause := time.Now(), e.duration/looksPerLease
		state, err := e.look(ctx)
		if ctx.Err() != nil {
			return
		}
		if err == nil {
			decided = began
		} else {
			state, pause = e.State(), retryPause
		}
		if err != nil && time.Since(decided) > e.duration/2 {
			state = "standing by: the Leases can't be read or renewed"
		}
		if state != leading {
			resign()
		} else if endTerm == nil {
			endTerm = beginTerm(ctx, lead)
		}
		if state != e.State() {
			e.state.Store(&state)
			if err != nil {
				e.logger.Warn(state, "error", err)
			} else {
				e.logger.Info(state)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-e.wake:
		case <-time.After(pause):
		}
	}
}

func beginTerm(ctx context.Context, lead func(context.Context)) (end func()) {
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		lead(ctx)
	}()
	return func() {
		cancel()
		<-ended
	}
}

// look takes or renews the Lease if it may, and returns the state that follows.
func (e *Elector) look(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, e.duration/2)
	defer cancel()
	lease, err := e.read(ctx, ManagerLease)
	if err != nil {
		return "", err
	}
	if e.manager.holder(lease, time.Now()) != "" {
		return "standing down: a kube-controller-manager is running", nil
	}
	lease, err = e.read(ctx, ownLease)
	if err != nil {
		return "", err
	}
	if holder := e.own.holder(lease, time.Now()); holder != "" && holder != e.identity {
		return "standing by: " + holder + " leads", nil
	}
	err = e.claim(ctx, lease)
	if strings.HasPrefix(kube.StatusOf(err).Message, storage.ErrFull.Error()) {
		// No candidate can hold the Lease, and it is the controllers that make room. So all of them lead.
		err = nil
	}
	return leading, err
}

func (e *Elector) read(ctx context.Context, name string) (*coordinationv1.Lease, error) {
	return api.Find[coordinationv1.Lease](ctx, e.client, leases, metav1.NamespaceSystem, name)
}

func (e *Elector) claim(ctx context.Context, lease *coordinationv1.Lease) error {
	now := metav1.NowMicro()
	e.claimed.Store(&now)
	spec := coordinationv1.LeaseSpec{
		HolderIdentity: &e.identity, LeaseDurationSeconds: ptr.To(int32(e.duration / time.Second)),
		AcquireTime: &now, RenewTime: &now,
	}
	if lease == nil {
		first := coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Name: ownLease}, Spec: spec}
		return e.client.Create(ctx, leases.Path(metav1.NamespaceSystem, ""), first)
	}
	if ptr.Deref(lease.Spec.HolderIdentity, "") == e.identity {
		spec.AcquireTime, spec.LeaseTransitions = lease.Spec.AcquireTime, lease.Spec.LeaseTransitions
	} else {
		spec.LeaseTransitions = ptr.To(ptr.Deref(lease.Spec.LeaseTransitions, 0) + 1)
	}
	lease.Spec = spec
	return e.client.Update(ctx, leases.Path(metav1.NamespaceSystem, ownLease), lease)
}

// Release gives the Lease up after Run has returned, so that the next candidate need not wait for it to
// expire. It leaves one that another host, or a successor with the same identity, has written since.
func (e *Elector) Release(ctx context.Context) error {
	claimed := e.claimed.Load()
	if claimed == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	for {
		lease, err := e.read(ctx, ownLease)
		if lease == nil || ptr.Deref(lease.Spec.HolderIdentity, "") != e.identity ||
			claimed.Before(lease.Spec.RenewTime) {
			return err
		}
		lease.Spec.HolderIdentity = nil
		// A renewal that the stop cut short may commit after the read.
		err = e.client.Update(ctx, leases.Path(metav1.NamespaceSystem, ownLease), lease)
		if kube.StatusOf(err).Code != http.StatusConflict {
			return err
		}
	}
}
