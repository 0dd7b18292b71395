package crd

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/store"
)

// statusManager is kube-apiserver's, so that a status has one owner whichever server opens the storage.
const statusManager = "kube-apiserver"

// settled reports whether the named definition, if there is one, needs no status write. The caller
// holds the lock.
func (s *Service) settled(name string) bool {
	d := s.byName[name]
	if d == nil {
		return true
	}
	g := s.groups[d.Spec.Group]
	return g.unsettled[name] == nil || g.nextStatus(d) == nil
}

// settle writes the statuses that a group needs, one at a time and the oldest revision first. Every
// host follows that order, so of two definitions that want one name, all pick the same.
func (s *Service) settle(ctx context.Context, g *group) error {
	failed := map[*definition]bool{}
	var failures error
	for ctx.Err() == nil {
		d, change := s.oldestUnsettled(g, failed)
		if d == nil {
			break
		}
		err := s.writeStatus(ctx, d.Name, metav1.Preconditions{ResourceVersion: &d.ResourceVersion}, change.apply)
		switch {
		case err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err):
			// The next decision must see this write, or the one that got in before it.
			bounded, cancel := context.WithTimeout(ctx, settleTimeout)
			err = s.await(bounded, func() bool { return s.byName[d.Name] != d })
			cancel()
			if err != nil {
				return fmt.Errorf("%s: waiting to see the write: %w", d.Name, err)
			}
		case errors.Is(err, store.ErrTooLarge):
			// No host can write this one, so passing over it keeps the order.
			failed[d], failures = true, errors.Join(failures, fmt.Errorf("%s: %w", d.Name, err))
		default:
			return fmt.Errorf("%s: %w", d.Name, err)
		}
	}
	if failures != nil {
		s.options.Logger.Error("a definition has no room for its status; make it smaller", "error", failures)
	}
	return nil
}

// oldestUnsettled returns the next definition to write. If there is none, the group stops settling.
func (s *Service) oldestUnsettled(g *group, except map[*definition]bool) (oldest *definition, change *statusChange) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range g.unsettled {
		if except[d] || oldest != nil && oldest.revision < d.revision {
			continue
		}
		if next := g.nextStatus(d); next != nil {
			oldest, change = d, next
		}
	}
	g.settling = oldest != nil
	return oldest, change
}

// writeStatus edits a stored definition, and removes it if that leaves a deleted one no finalizer.
// It skips admission, so a dead webhook can't keep a definition from being established.
func (s *Service) writeStatus(
	ctx context.Context, name string, only metav1.Preconditions, edit func(*apiextensions.CustomResourceDefinition),
) error {
	fields, err := s.status.FieldManager()
	if err != nil {
		return err
	}
	target := store.Target{Name: name, Preconditions: &only}
	_, err = s.collection.Write(ctx, target, func(ctx context.Context, current runtime.Object) (store.Change, error) {
		if current == nil {
			return store.Change{}, s.collection.NotFound(ctx, name)
		}
		crd := current.(*apiextensions.CustomResourceDefinition)
		// Field management would walk every schema, to find that none has changed.
		before := &apiextensions.CustomResourceDefinition{ObjectMeta: crd.ObjectMeta, Status: crd.Status}
		after := before.DeepCopy()
		edit(after)
		if after.DeletionTimestamp != nil && len(after.Finalizers) == 0 {
			return store.Change{Remove: true}, nil
		}
		purpose := store.Upkeep
		if len(after.Finalizers) < len(before.Finalizers) {
			purpose = store.Deletion
		}
		crd.Finalizers, crd.Status = after.Finalizers, after.Status
		crd.ManagedFields = fields.UpdateNoErrors(before, after, statusManager).(metav1.Object).GetManagedFields()
		return store.Change{Object: crd, Purpose: purpose}, nil
	})
	return err
}
