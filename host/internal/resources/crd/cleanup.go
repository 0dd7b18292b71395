package crd

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"k8s.io/apiserver/pkg/endpoints/request"

	"github.com/bulkhead-project/bulkhead/host/internal/api/respond"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/registry"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
	"github.com/bulkhead-project/bulkhead/host/internal/resources/crd/custom"
	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

// parallelDeletes lets storage fold several deletions into one sync.
const parallelDeletes = 8

var errTerminating = errors.New("create not allowed while custom resource definition is terminating")

// creating ties each create to the revision of the definition that allowed it. So none commits
// after the definition was marked, on any host, and a cleanup that finds no object is final.
func (s *Service) creating(allowed *definition) func(context.Context, string) (store.Claim, error) {
	// doubted is set by a try that did not commit, perhaps because the index is behind.
	var doubted atomic.Bool
	return func(ctx context.Context, name string) (_ store.Claim, err error) {
		d := s.indexed(allowed.Name)
		if doubted.Swap(false) {
			if d, err = s.current(ctx, allowed.Name); err != nil {
				return store.Claim{}, err
			}
		}
		switch {
		case d != nil && d.unreadable != nil:
			return store.Claim{}, d.unreadable
		case d == nil || d.UID != allowed.UID:
			return store.Claim{}, s.collection.NotFound(ctx, allowed.Name)
		case d.terminating():
			return store.Claim{}, apierrors.NewForbidden(d.resource(), name, errTerminating)
		case d.Generation != allowed.Generation:
			// The object was pruned and validated under a spec that no longer holds.
			message := "the definition " + d.Name + " changed during the request, please try again"
			return store.Claim{}, respond.TryAgain(message)
		}
		return store.Claim{
			Guard: storage.Guard{Key: s.collection.KeyPrefix() + d.Name, Revision: d.revision},
			Settle: func(_ context.Context, fate store.Fate) {
				if fate == store.NotCommitted {
					doubted.Store(true)
				}
			},
		}, nil
	}
}

func (d *definition) needsCleanup() bool {
	return d.unreadable == nil && d.DeletionTimestamp != nil &&
		apiextensions.CRDHasFinalizer(d.CustomResourceDefinition, apiextensions.CustomResourceCleanupFinalizer)
}

// cleanUp deletes a terminating definition's objects, waits for them to go, and lets the definition
// follow. Every host does so, and whichever finishes first ends the others' work.
func (s *Service) cleanUp(parent context.Context, d *definition) error {
	ctx, cancel := context.WithCancel(parent)
	defer cancel()
	s.workers.Go(func() {
		defer cancel()
		_ = s.await(ctx, func() bool {
			now := s.byName[d.Name]
			return now == nil || now.UID != d.UID || !now.needsCleanup()
		})
	})
	report := func(status apiextensions.ConditionStatus, reason, message string) error {
		same := metav1.Preconditions{UID: &d.UID}
		return s.writeStatus(ctx, d.Name, same, func(crd *apiextensions.CustomResourceDefinition) {
			if !apiextensions.CRDHasFinalizer(crd, apiextensions.CustomResourceCleanupFinalizer) {
				return
			}
			apiextensions.SetCRDCondition(crd, newCondition(apiextensions.Terminating, status, reason, message))
			if status == no {
				apiextensions.CRDRemoveFinalizer(crd, apiextensions.CustomResourceCleanupFinalizer)
			}
		})
	}

	err := report(yes, "InstanceDeletionInProgress", "CustomResource deletion is in progress")
	if errors.Is(err, storage.ErrFull) || errors.Is(err, store.ErrTooLarge) {
		err = nil // The deletions need no room.
	}
	if err == nil && !d.overlapsBuiltin() {
		err = s.deleteObjects(ctx, d)
		if err != nil && ctx.Err() == nil {
			err = errors.Join(err, report(yes, "InstanceDeletionFailed", "could not issue all deletes: "+err.Error()))
		}
	}
	switch {
	case err != nil:
	case d.overlapsBuiltin():
		err = report(no, "OverlappingBuiltInResource", "instances overlap with built-in resources in storage")
	case !d.is(apiextensions.Established):
		err = report(no, "NeverEstablished", "resource was never established")
	default:
		err = report(no, "InstanceDeletionCompleted", "removed all instances")
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		// Another host has finished, which the index is about to show.
		<-ctx.Done()
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// leftover identifies a stored object.
type leftover struct {
	namespace, name string
	uid             types.UID
}

// deleteObjects returns when the definition has none left.
func (s *Service) deleteObjects(ctx context.Context, d *definition) error {
	objects := custom.Leftovers(s.options.Store, d.CustomResourceDefinition)
	changes, err := objects.Collection().Watch(ctx, store.WatchQuery{InitialEvents: true})
	if err != nil {
		return err
	}
	defer changes.Close()
	left := map[string]leftover{}
	_, err = changes.Start(ctx, func(entry store.Entry) error {
		object, err := objects.Collection().Object(entry)
		if metadata, ok := object.(metav1.Object); ok {
			left[entry.Key] = leftover{metadata.GetNamespace(), metadata.GetName(), metadata.GetUID()}
		}
		return err
	})
	if err != nil {
		return err
	}
	// A slow host may have listed the objects of a new definition with the same name, or of one whose
	// deletion storage has lost.
	now, err := s.current(ctx, d.Name)
	if err != nil {
		return err
	}
	if now == nil || now.UID != d.UID || !now.needsCleanup() {
		return s.collection.NotFound(ctx, d.Name)
	}
	if err := deleteEach(ctx, objects, left); err != nil {
		return err
	}
	for len(left) > 0 {
		step, err := changes.Next(ctx, nil)
		if err != nil {
			return err
		}
		for _, change := range step.Changes {
			if change.Type == apiwatch.Deleted {
				delete(left, change.Object.Key)
			}
		}
	}
	return nil
}

func deleteEach(ctx context.Context, objects *registry.Objects, all map[string]leftover) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(parallelDeletes)
	for _, object := range all {
		deletes.Go(func() error {
			options := &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &object.uid}}
			_, _, err := objects.Delete(request.WithNamespace(ctx, object.namespace), object.name, nil, options)
			if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
				return nil
			}
			return err
		})
	}
	return deletes.Wait()
}
