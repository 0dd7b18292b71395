package datadir

import (
	"regexp"
	"strings"
)

// Backend identifies a store. One plugin can lead to several, as embedded and external etcd show.
type Backend struct {
	// Use is the storage plugin.
	Use string `json:"backend"`
	// Store is where the plugin's config leads, and StoreID what the store there calls itself.
	// Either is empty if it is not known.
	Store   string `json:"store,omitempty"`
	StoreID string `json:"storeID,omitempty"`
}

// Cluster identifies a cluster, and one copy of its data.
type Cluster struct {
	ID string `json:"id"`
	// Since orders the copies. It is 0 for the first, and else when a migration or a restore made
	// the copy, in microseconds since 1970.
	Since int64 `json:"since,omitempty"`
}

var clusterID = regexp.MustCompile(`^[0-9A-Za-z-]{1,64}$`)

// Valid reports whether the ID is fit for a key and a message, and Since has room to rise.
func (c Cluster) Valid() bool { return clusterID.MatchString(c.ID) && c.Since >= 0 && c.Since < 1<<62 }

// Volatile reports whether the data ends with the plugin's process, which the SDK has it say by this name.
func (b Backend) Volatile() bool { return b.Store == "memory" }

// Matches reports whether the two may be one store. The IDs decide where both are known, so that a
// database can change its address.
func (b Backend) Matches(other Backend) bool {
	switch {
	case b.Use != other.Use:
		return false
	case b.StoreID != "" && other.StoreID != "":
		return b.StoreID == other.StoreID
	default:
		return b.Store == "" || other.Store == "" || b.Store == other.Store
	}
}

func (b Backend) String() string {
	if known := strings.Trim(b.Store+", "+b.StoreID, ", "); known != "" {
		return b.Use + " (" + known + ")"
	}
	return b.Use
}
