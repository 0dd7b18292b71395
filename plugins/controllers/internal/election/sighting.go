package election

import (
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// sighting judges whether another's Lease is live. Clocks differ, so a Lease lives for its duration
// from when it was last seen to change.
type sighting struct {
	looked  bool
	version string
	expires time.Time
}

// holder returns who holds a live Lease, or "". A nil lease does not exist.
func (s *sighting) holder(lease *coordinationv1.Lease, now time.Time) string {
	first := !s.looked
	s.looked = true
	if lease == nil {
		return ""
	}
	if lease.ResourceVersion != s.version {
		renewed := now
		// The first look has only the holder's clock to go by. If that is behind, its next renewal shows it.
		if first && lease.Spec.RenewTime != nil && lease.Spec.RenewTime.Time.Before(now) {
			renewed = lease.Spec.RenewTime.Time
		}
		s.version = lease.ResourceVersion
		s.expires = renewed.Add(time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second)
	}
	if !now.Before(s.expires) {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}
