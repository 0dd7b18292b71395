package traffic

import (
	"fmt"
	"math/rand/v2"
	"net/netip"

	"github.com/bulkhead-project/bulkhead/test/faults/history"
	"github.com/bulkhead-project/bulkhead/test/faults/setups"
)

// So few objects keep the clients in each other's way.
const accounts, services = 5, 10

// Mix takes one random step, and returns its last operation.
type Mix func(*Client, *rand.Rand) history.Operation

func anyAccount(random *rand.Rand) string {
	return fmt.Sprintf("%s/a%d", history.Accounts, random.IntN(accounts))
}

// Appends sends JSON patches, and creates what it finds missing.
func Appends(c *Client, random *rand.Rand) history.Operation {
	return orCreate(c, c.appendTo(anyAccount(random)))
}

// Writes uses every verb.
func Writes(c *Client, random *rand.Rand) history.Operation {
	switch key := anyAccount(random); random.IntN(10) {
	case 0:
		return c.CreateAccount(key, 0)
	case 1:
		return c.Delete(key)
	case 2, 3, 4:
		return c.replace(key)
	}
	return Appends(c, random)
}

func orCreate(c *Client, o history.Operation) history.Operation {
	if o.Outcome == history.Missed {
		return c.CreateAccount(o.Key, 0)
	}
	return o
}

// ServiceWrites takes and frees addresses, some of them by name.
func ServiceWrites(c *Client, random *rand.Rand) history.Operation {
	key := fmt.Sprintf("%s/s%d", history.Services, random.IntN(services))
	switch random.IntN(8) {
	case 0:
		return c.replace(key)
	case 1:
		prefix := netip.MustParsePrefix(setups.ServiceCIDR)
		address := prefix.Addr().As4()
		address[3] += byte(1 + random.IntN(1<<(32-prefix.Bits())-2))
		return c.createService(key, netip.AddrFrom4(address).String(), 0)
	case 2:
		return c.createService(key, "", setups.FirstNodePort+random.Int32N(setups.NodePorts))
	case 3:
		return c.createService(key, "", 0)
	}
	if o := c.Delete(key); o.Outcome != history.Missed {
		return o
	}
	return c.createService(key, "", 0)
}

// Reads reads in every way.
func Reads(c *Client, random *rand.Rand) history.Operation {
	key := anyAccount(random)
	// A stale answer is likeliest just after a write, on any host.
	if written := c.traffic.awaitWrite(); written != "" {
		key = written
	}
	switch random.IntN(8) {
	case 0:
		return c.discover([]string{"/apis", "/api/v1", "/apis/apps/v1"}[random.IntN(3)])
	case 1:
		return c.staleList(history.ResourceOf(key))
	case 2:
		return c.StreamList()
	case 3, 4:
		return c.Get(key)
	}
	return c.List(history.ResourceOf(key))
}

// Everything is all of the mixes.
func Everything(c *Client, random *rand.Rand) history.Operation {
	return []Mix{Writes, ServiceWrites, Reads, Reads}[random.IntN(4)](c, random)
}
