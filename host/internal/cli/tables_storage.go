package cli

import (
	"fmt"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/bulkhead-project/bulkhead/host/internal/objects/space"
)

const shownResources = 5

// storageTables is empty for a server that is too old to report.
func storageTables(report *space.Report, now time.Time) string {
	if report == nil {
		return ""
	}
	usage := table{{"STORE SIZE", "USED", "QUOTA", "FULL"}}
	if report.Size > 0 {
		quota, full := "", ""
		if report.Quota > 0 {
			quota, full = space.Bytes(report.Quota), fmt.Sprintf("%d%%", space.Percent(report.Used, report.Quota))
		}
		usage = append(usage, []string{space.Bytes(report.Size), space.Bytes(report.Used), quota, full})
	}
	if report.Counted.IsZero() {
		return usage.String() + "\nThe resources are being counted. Ask again to see the largest.\n"
	}
	largest := table{{"LARGEST RESOURCES", "OBJECTS", "SIZE", "COUNTED"}}
	for _, resource := range report.Resources[:min(len(report.Resources), shownResources)] {
		largest = append(largest, []string{
			resource.Name, strconv.FormatInt(resource.Objects, 10), space.Bytes(resource.Bytes),
			duration.HumanDuration(now.Sub(report.Counted)) + " ago",
		})
	}
	return usage.String() + largest.String()
}

func storageWarning(report *space.Report) string {
	if report == nil || report.Warning == "" {
		return ""
	}
	return "Warning: " + report.Warning + "\n"
}
