// Package storecheck decides whether a store may be served, and holds a running host to its cluster.
package storecheck

import (
	"context"
	"errors"
	"fmt"

	"github.com/bulkhead-project/bulkhead/host/internal/config/datadir"
	"github.com/bulkhead-project/bulkhead/host/internal/objects/storecopy"
)

// ErrWrongStore means that a store does not hold the current data of the cluster that was expected.
var ErrWrongStore = errors.New("refusing the store")

// adviceIfLost is for a store that may be the right one, with its data gone.
const adviceIfLost = "bring the data back (is its volume mounted?), load a backup with 'bulkhead storage restore', " +
	"or begin a new cluster with 'bulkhead storage adopt'"

// Named refuses what Described would, as far as the storage plugin's name tells.
func Named(dataDir, use string) error {
	if record, err := datadir.Read(dataDir); err != nil || !record.Local {
		return err
	}
	return datadir.Check(dataDir, datadir.Backend{Use: use})
}

// Described refuses a store before its plugin has started, and so before that has made an empty one.
// exclusive is the plugin's word that one process owns the store.
func Described(dataDir string, backend datadir.Backend, exclusive bool) error {
	record, err := datadir.Read(dataDir)
	if err != nil {
		return err
	}
	// Another host may have moved the cluster from one shared store to another, and only Admit learns that.
	if !record.Local && !exclusive && !backend.Volatile() && (record.Cluster.ID != "" || record.StoreID != "") {
		return nil
	}
	if err := datadir.Check(dataDir, backend); err != nil || !record.Local || datadir.HasFiles(dataDir, backend.Use) {
		return err
	}
	return fmt.Errorf("%w of data directory %s: %s is missing or empty, and %s was expected there; %s",
		ErrWrongStore, dataDir, datadir.PluginFolder(dataDir, backend.Use), nameOf(record.Cluster), adviceIfLost)
}

// Admit returns the identity of a store that holds the directory's current data, and else changes nothing.
//
// The directory's record is what commits a migration or a restore. If one was cut off, Admit undoes it
// before that point and finishes it after, so that exactly one of the two stores is served.
func Admit(
	ctx context.Context, keys storecopy.Keyspace, backend datadir.Backend, dir *datadir.Dir,
) (storecopy.Identity, error) {
	record, err := datadir.Read(dir.Path())
	if err != nil {
		return storecopy.Identity{}, err
	}
	found, err := resume(ctx, keys, record)
	if err != nil {
		return found, fmt.Errorf("%s: %w", backend, err)
	}
	elsewhere := datadir.Check(dir.Path(), backend)
	wrong := compare(record.Cluster, found)
	switch {
	case wrong != nil && elsewhere != nil:
		return found, fmt.Errorf("%w, which %s: %w", ErrWrongStore, wrong.fact, elsewhere)
	case wrong != nil:
		return found, wrong.of(backend, dir.Path())
	case record.Use == "" || follows(record, backend, found):
		return found, nil
	case elsewhere != nil || record.Cluster.ID != "":
		return found, elsewhere
	}
	// All that a directory of format 1 knows is that its store held data.
	if empty, err := keys.Empty(ctx); err != nil || !empty || found.Revision != 0 {
		return found, err
	}
	return found, emptiness(record.Cluster).of(backend, dir.Path())
}

// resume is inspect, once what the directory's own commands left unfinished has been settled.
func resume(ctx context.Context, keys storecopy.Keyspace, record datadir.Record) (storecopy.Identity, error) {
	found, err := keys.LiftFence(ctx, record.Leaving)
	if err == nil && found.Since != 0 && found.Cluster == record.Cluster {
		_, err = keys.Conclude(ctx, found)
	}
	if err != nil {
		return found, err
	}
	return found, keys.Servable(ctx)
}

// follows reports whether the identity vouches for a store, wherever the record says that the data is.
func follows(record datadir.Record, backend datadir.Backend, found storecopy.Identity) bool {
	if record.Cluster.ID == "" {
		return found.From != "" && found.From == record.StoreID
	}
	// The source of a migration from before there were fences looks just like its target.
	return found.Since > record.Cluster.Since || found.Revision != 0 && record.StaleAt(backend) == 0
}

// inspect reads the mark last, since a copy writes the identity while it holds the mark.
func inspect(ctx context.Context, keys storecopy.Keyspace) (storecopy.Identity, error) {
	found, err := keys.Identity(ctx)
	if err != nil {
		return found, err
	}
	return found, keys.Servable(ctx)
}

// objection is why a store must not be served. Its fact ends a sentence about the store.
type objection struct{ fact, advice string }

func (o *objection) of(backend datadir.Backend, dataDir string) error {
	return fmt.Errorf("%w of data directory %s: %s %s; %s", ErrWrongStore, dataDir, backend, o.fact, o.advice)
}

// compare passes a newer copy of the cluster, which is how hosts follow a migration or a restore.
func compare(expected datadir.Cluster, found storecopy.Identity) *objection {
	switch {
	case found.Fenced():
		return &objection{
			fmt.Sprintf("has been stale since a migration of cluster %s to %q", found.ID, found.Fence.To),
			"change the storage settings to that store. If the migration was cut off, run it again. " +
				"To give that store up and serve this one, run 'bulkhead storage adopt --unfence'",
		}
	case expected.ID == "":
		return nil
	case found.ID == "":
		return emptiness(expected)
	case found.ID != expected.ID:
		return &objection{
			fmt.Sprintf("holds cluster %s, and cluster %s was expected", found.ID, expected.ID),
			"correct the storage settings, or change clusters with 'bulkhead storage adopt'",
		}
	case found.Since < expected.Since:
		return &objection{
			fmt.Sprintf("holds a copy of cluster %s that a restore or a migration has superseded", found.ID),
			"correct the storage settings, or go back to this copy with 'bulkhead storage adopt'",
		}
	}
	return nil
}

func emptiness(expected datadir.Cluster) *objection {
	fact := "holds no cluster under this storagePrefix, and " + nameOf(expected) + " was expected"
	return &objection{fact, adviceIfLost}
}

func nameOf(cluster datadir.Cluster) string {
	if cluster.ID == "" {
		return "the directory's cluster"
	}
	return "cluster " + cluster.ID
}
