package fair

import (
	"math"
	"time"
)

// demandPeriod is how long a level's demand is remembered: until its period ends, and one more.
const demandPeriod = 5 * time.Second

// Bounds are a level's seats: its own share, and the least and most that lending can make of it.
type Bounds struct {
	Lower, Nominal, Upper int
}

func (s Spec) bounds(seats, allShares int) Bounds {
	nominal := int(math.Ceil(float64(seats) * float64(s.Shares) / float64(max(allShares, 1))))
	percent := func(p int) int { return int(math.Round(float64(nominal) * float64(p) / 100)) }
	b := Bounds{Lower: nominal - percent(s.LendablePercent), Nominal: nominal, Upper: nominal + seats}
	if s.BorrowingPercent != nil {
		b.Upper = nominal + percent(*s.BorrowingPercent)
	}
	return b
}

// rebalance sets every limit from recent demand. A level gets what it wants of its own seats at
// once, even if a borrower's requests are still running on them, and lends the rest as far as it
// may. Borrowers split that in proportion to their shares, and what they leave stays with the lenders.
func (s *Scheduler[Owner]) rebalance(now time.Time) {
	spare := 0
	var levels []*Level[Owner]
	for _, l := range s.levels {
		if l.retired {
			continue
		}
		l.limit = max(l.bounds.Lower, l.Demand())
		if !l.spec.Exempt {
			l.limit = min(l.limit, l.bounds.Nominal)
			levels = append(levels, l)
		}
		spare += l.bounds.Nominal - l.limit
	}
	spare = share(spare, levels, func(l *Level[Owner]) int { return min(l.Demand(), l.bounds.Upper) })
	share(spare, levels, func(l *Level[Owner]) int { return l.bounds.Nominal })
	for _, l := range levels {
		s.dispatch(now, l)
	}
}

// share raises limits toward their targets, and returns the seats that are left.
func share[Owner any](spare int, levels []*Level[Owner], target func(*Level[Owner]) int) int {
	weight := func(l *Level[Owner]) int { return max(l.bounds.Nominal, 1) }
	for spare > 0 {
		pool, weights := spare, 0
		for _, l := range levels {
			if l.limit < target(l) {
				weights += weight(l)
			}
		}
		if weights == 0 {
			break
		}
		for _, l := range levels {
			if wanted := target(l) - l.limit; wanted > 0 {
				given := min(wanted, spare, max(1, pool*weight(l)/weights))
				l.limit += given
				spare -= given
			}
		}
	}
	return spare
}
