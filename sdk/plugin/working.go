package plugin

import (
	"context"

	"github.com/bulkhead-project/bulkhead/sdk/internal/working"
)

// Working tells the host that Start is waiting for work whose length depends on the data, and which
// goes on outside this process, as when a database rebuilds an index. ctx is Start's. what follows
// "the plugin is" in the host's log and status, as "upgrading its tables" does.
//
// Until done is called, the host waits without limit. So the plugin must itself notice if that work dies.
func Working(ctx context.Context, what string) (done func()) { return working.Begin(ctx, what) }
