package preempted

import (
	"context"
	"slices"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/controller/internal/preflight"
)

// Needs implements preflight.Writer.
func (c *controller) Needs(ctx context.Context, view *fleet.View) []preflight.Need {
	vms := slices.DeleteFunc(preflight.TiedVMs(view, c.env.Fleet), func(vm *cloud.VM) bool { return !vm.Preemptible })
	return append(preflight.PowerNeeds("starts", vms, c.env.Folders), preflight.KeyNeeds(ctx, c.env.Cloud, vms)...)
}
