package verdict

import (
	"slices"
	"time"

	"github.com/yc-node/yc-node/internal/listing"
)

// Comeback is what shows that the kubelet of a Node with a taint of ours runs again. Being
// Ready is not enough: a Node stays so for about 50 s after its VM stops.
type Comeback struct {
	// offInBoot is the Node's boot when a listing last showed its VM off.
	offInBoot string
	// last is the latest reading of the kubelet's Lease, if there has been one.
	last *Heartbeat
	// firstHeard and lastHeard are when a reading showed life.
	firstHeard, lastHeard time.Time
}

// AfterListings returns what still counts after a round of listings. For most Nodes that is the zero value.
func (c Comeback) AfterListings(node *Node, listings *listing.Listings) Comeback {
	vm := listings.Find(node.Identity)
	switch {
	case vm != nil && node.isOff(vm.Status) && node.Boot != nil:
		return Comeback{offInBoot: node.Boot.ID}
	case KubeletDecidesTaints(node, listings):
		return c
	case slices.ContainsFunc(node.Taints, isShutdown):
		return Comeback{offInBoot: c.offInBoot}
	}
	return Comeback{}
}

// AfterReading takes in a reading of the kubelet's Lease.
func (c Comeback) AfterReading(node *Node, lease Renewal, now time.Time) Comeback {
	heartbeat := HeartbeatOf(node, lease)
	if c.last != nil && heartbeat.ShowsLifeSince(*c.last) {
		if c.firstHeard.IsZero() {
			c.firstHeard = now
		}
		c.lastHeard = now
	}
	c.last = &heartbeat
	return c
}

// IsBack reports whether the Node's status is that of a kubelet which runs now.
func (r Rules) IsBack(node *Node, c Comeback) bool {
	switch {
	case node.Boot != nil && c.offInBoot != "" && c.offInBoot != node.Boot.ID:
		return true
	case c.firstHeard.IsZero():
		return false
	}
	// A new leader has not seen the old boot, and a stop may have failed. But a kubelet
	// that starts renews its Lease some seconds before it reports its boot.
	return node.Boot == nil || c.lastHeard.Sub(c.firstHeard) >= r.GracePeriod
}
