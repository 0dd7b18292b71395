package space

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/bulkhead-project/bulkhead/sdk/storage"
)

const (
	// The log warns once at warnPercent of the quota, and again only after a fall below clearPercent.
	warnPercent, clearPercent = 80, 75
	// recountInterval keeps the census of a nearly full store current, for the operator who is about to ask.
	recountInterval = time.Minute
	namedResources  = 3
)

// Report is the room in a store.
type Report struct {
	// Size, Used and Quota are storage.Usage's. They are all 0 if the storage plugin does not tell them.
	Size  int64 `json:"sizeBytes"`
	Used  int64 `json:"usedBytes"`
	Quota int64 `json:"quotaBytes"`
	// Warning is set from 80% of the quota on.
	Warning string `json:"warning,omitempty"`
	// Resources has the largest first, as of Counted. That is zero until a count has ended.
	Resources []Resource `json:"resources,omitempty"`
	Counted   time.Time  `json:"counted,omitzero"`
}

// gauge remembers the store's usage.
type gauge struct {
	store storage.Store
	last  atomic.Pointer[storage.Usage]
}

func (g *gauge) latest() storage.Usage {
	if usage := g.last.Load(); usage != nil {
		return *usage
	}
	return storage.Usage{}
}

// read falls back on the last answer while storage gives none.
func (g *gauge) read(ctx context.Context) storage.Usage {
	if usage, err := storage.UsageOf(ctx, g.store); err == nil || errors.Is(err, storage.ErrUnsupported) {
		g.last.Store(&usage)
	}
	return g.latest()
}

// Measure brings the report up to date, as far as it can in about a second.
func (k *Keeper) Measure(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	k.gauge.read(ctx)
	k.census.refresh(ctx)
}

// Report does no I/O. The usage is a few seconds old at most, and the resources are as last measured.
func (k *Keeper) Report() Report {
	usage := k.gauge.latest()
	report := Report{Size: usage.Size, Used: usage.Used, Quota: usage.Quota}
	report.Resources, report.Counted = k.census.latest()
	if reached(usage, warnPercent) {
		report.Warning = fmt.Sprintf("the store is %d%% full; delete objects, run 'bulkhead storage compact', "+
			"or give it more room", Percent(usage.Used, usage.Quota))
	}
	return report
}

func reached(usage storage.Usage, percent int) bool {
	return usage.Quota > 0 && Percent(usage.Used, usage.Quota) >= percent
}

func (k *Keeper) warn(ctx context.Context, usage storage.Usage) {
	k.warned = k.warned && reached(usage, clearPercent)
	if !reached(usage, warnPercent) || k.warned && time.Since(k.recounted) < recountInterval {
		return
	}
	k.census.refresh(ctx)
	k.recounted = time.Now()
	report := k.Report()
	if k.warned || report.Warning == "" {
		return
	}
	k.warned = true
	var largest []string
	for _, resource := range report.Resources[:min(len(report.Resources), namedResources)] {
		largest = append(largest, resource.Name+" "+Bytes(resource.Bytes))
	}
	k.logger.Warn(report.Warning, "used", Bytes(report.Used), "quota", Bytes(report.Quota),
		"largest", cmp.Or(strings.Join(largest, ", "), "being counted; see 'bulkhead status'"))
}

// Percent rounds down. quota must be positive.
func Percent(used, quota int64) int { return int(float64(used) * 100 / float64(quota)) }

// Bytes words a size for people.
func Bytes(count int64) string {
	if count < 1<<10 {
		return fmt.Sprintf("%d B", count)
	}
	size, units := float64(count)/(1<<10), "KMGTPE"
	for size >= 1<<10 {
		size, units = size/(1<<10), units[1:]
	}
	return fmt.Sprintf("%.1f %ciB", size, units[0])
}
