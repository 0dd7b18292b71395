package repair

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/codec"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

func TestPassesAgreeWithSets(t *testing.T) {
	const first, size, beyond = 100, 6, 2
	space, err := bitmap.ParsePorts("100-105")
	if err != nil {
		t.Fatal(err)
	}
	random := rand.New(rand.NewPCG(1, 2))
	recorded := bitmap.New(space)
	var holders, idle [size + beyond]int
	var unused map[uint64]int
	total := map[Problem]int{}
	for range 5000 {
		holders[random.IntN(len(holders))] = random.IntN(3)
		recorded.Set(random.Uint64N(size), random.IntN(4) > 0)

		var services []codec.Service
		want, got := map[Problem]int{}, map[Problem]int{}
		var wantTaken []uint64
		for i, count := range holders {
			value := allocator.Value{Range: allocator.NodePort, Text: strconv.Itoa(first + i)}
			services = append(services, slices.Repeat([]codec.Service{{Values: []allocator.Value{value}}}, count)...)
			has := i < size && recorded.Has(uint64(i))
			if idle[i]++; count > 0 || !has {
				idle[i] = 0
			}
			switch {
			case i >= size:
				if want[OutOfRange] += count; !slices.Contains(holders[:size], 0) {
					want[Full] += count
				}
			case count > 0:
				wantTaken = append(wantTaken, uint64(i))
				if want[Duplicate] += count - 1; !has {
					want[Unrecorded]++
				}
			case idle[i] == 3:
				want[Leak]++
				idle[i] = 0
			case has:
				wantTaken = append(wantTaken, uint64(i))
			}
		}
		maps.DeleteFunc(want, func(_ Problem, count int) bool { return count == 0 })

		p := compare(recorded, services, unused)
		unused = p.unused
		for _, offset := range p.free {
			recorded.Set(offset, false)
		}
		for _, offset := range p.record {
			recorded.Set(offset, true)
		}
		for _, finding := range p.findings {
			got[finding.Problem]++
			total[finding.Problem]++
		}
		if taken := slices.Collect(recorded.All()); !slices.Equal(taken, wantTaken) || !maps.Equal(got, want) {
			t.Fatalf("with holders %v, a pass left %v and found %v, want %v and %v",
				holders, taken, got, wantTaken, want)
		}
	}
	if len(total) != 5 {
		t.Errorf("some problems never came up: %v", total)
	}
}
