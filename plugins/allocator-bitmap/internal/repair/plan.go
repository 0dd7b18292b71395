package repair

import (
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/bitmap"
	"github.com/bulkhead-project/bulkhead/plugins/allocator-bitmap/internal/codec"
	"github.com/bulkhead-project/bulkhead/sdk/allocator"
)

// passesBeforeFreeing is how many passes in a row must find a value unused. The fence makes any
// number safe; this one keeps the fence from falling on writes that are merely in progress.
const passesBeforeFreeing = 3

// Problem is what is wrong with a value.
type Problem string

// The problems, named as in kube-apiserver's metrics. All but Leak belong to a Service.
const (
	Unrecorded Problem = "repair"
	Duplicate  Problem = "duplicate"
	OutOfRange Problem = "outOfRange"
	// Full is a value out of range whose Service could not be made again.
	Full Problem = "full"
	// Invalid is an address that is malformed, or of a family that has no range.
	Invalid Problem = "invalid"
	Leak    Problem = "leak"
)

// Finding is one problem of one value.
type Finding struct {
	Problem Problem
	Value   allocator.Value
	Service codec.Service
	// Extent is that of the value's range, if it has one.
	Extent string
}

// plan is the difference between a bitmap and the Services of the same revision.
type plan struct {
	record, free []uint64
	findings     []Finding
	// unused counts, for each value that is recorded and not held, the passes in a row that found it so.
	unused map[uint64]int
	// shared is the values that several Services hold.
	shared map[uint64]bool
}

// compare makes a pass's plan, given the unused of the pass before.
func compare(recorded *bitmap.Bitmap, services []codec.Service, before map[uint64]int) plan {
	space := recorded.Space()
	p := plan{unused: map[uint64]int{}, shared: map[uint64]bool{}}
	held := bitmap.New(space)
	var outside []Finding
	for _, service := range services {
		for _, value := range service.Values {
			if value.Range != space.Name {
				continue
			}
			finding := Finding{Value: value, Service: service, Extent: space.Extent}
			offset, ok := space.Offset(value.Text)
			switch {
			case !ok:
				outside = append(outside, finding)
				continue
			case held.Has(offset):
				p.shared[offset] = true
				p.add(Duplicate, finding)
			case !recorded.Has(offset):
				p.record = append(p.record, offset)
				p.add(Unrecorded, finding)
			}
			held.Set(offset, true)
		}
	}
	_, room := held.Count()
	for _, finding := range outside {
		p.add(OutOfRange, finding)
		if room == 0 {
			p.add(Full, finding)
		}
	}
	for offset := range recorded.All() {
		switch passes := before[offset] + 1; {
		case held.Has(offset):
		case passes < passesBeforeFreeing:
			p.unused[offset] = passes
		default:
			p.free = append(p.free, offset)
			value := allocator.Value{Range: space.Name, Text: space.Text(offset)}
			p.add(Leak, Finding{Value: value, Extent: space.Extent})
		}
	}
	return p
}

func (p *plan) add(problem Problem, finding Finding) {
	finding.Problem = problem
	p.findings = append(p.findings, finding)
}
