package election

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestALeaseIsLiveWhileItChanges(t *testing.T) {
	at := func(second int) time.Time { return time.Unix(int64(1e9+second), 0) }
	lease := func(version, holder string, renewed int) *coordinationv1.Lease {
		return &coordinationv1.Lease{
			ObjectMeta: metav1.ObjectMeta{ResourceVersion: version},
			Spec: coordinationv1.LeaseSpec{
				HolderIdentity: &holder, LeaseDurationSeconds: ptr.To[int32](15),
				RenewTime: &metav1.MicroTime{Time: at(renewed)},
			},
		}
	}
	type look struct {
		now   int
		lease *coordinationv1.Lease
		want  string
	}
	for name, looks := range map[string][]look{
		"it expires": {
			{5, lease("1", "a", 0), "a"}, {14, lease("1", "a", 0), "a"}, {15, lease("1", "a", 0), ""},
		},
		"its clock is behind": {
			{0, lease("1", "a", -99), ""}, {2, lease("2", "a", -97), "a"}, {17, lease("2", "a", -97), ""},
		},
		"its clock is ahead":   {{0, lease("1", "a", 99), "a"}, {15, lease("1", "a", 99), ""}},
		"it appears":           {{0, nil, ""}, {1, lease("1", "a", -99), "a"}},
		"it is given up":       {{0, lease("1", "a", 0), "a"}, {1, lease("2", "", 1), ""}},
		"it is deleted":        {{0, lease("1", "a", 0), "a"}, {1, nil, ""}},
		"it has an empty spec": {{0, &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{ResourceVersion: "1"}}, ""}},
	} {
		var s sighting
		for i, l := range looks {
			if got := s.holder(l.lease, at(l.now)); got != l.want {
				t.Errorf("%s, look %d: the holder is %q, want %q", name, i, got, l.want)
			}
		}
	}
}
