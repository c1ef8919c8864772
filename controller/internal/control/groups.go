package control

import (
	"context"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/fleet"
)

// GroupLister is the part of the cloud that knows instance groups.
type GroupLister interface {
	GroupMembers(ctx context.Context, folder string) (map[string]string, error)
}

// Groups tells which VMs an instance group manages. It asks the cloud only when
// needed, and at most once for each folder and round of listings.
type Groups struct {
	Cloud GroupLister

	round   *fleet.Inventory
	members map[string]map[string]string
	errs    map[string]error
}

// Of returns the name of the group that manages a VM, or "".
func (g *Groups) Of(ctx context.Context, view *fleet.View, vm *cloud.VM) (string, error) {
	if g.round != view.Inventory {
		g.round = view.Inventory
		g.members = map[string]map[string]string{}
		g.errs = map[string]error{}
	}
	if _, asked := g.errs[vm.FolderID]; !asked {
		g.members[vm.FolderID], g.errs[vm.FolderID] = g.Cloud.GroupMembers(ctx, vm.FolderID)
	}
	return g.members[vm.FolderID][vm.ID], g.errs[vm.FolderID]
}
