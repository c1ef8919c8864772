package fleet

import (
	"context"
	"fmt"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// Groups tells which VMs an instance group manages. It asks the cloud only when
// needed, and at most once for each folder and round of listings.
type Groups struct {
	round   *Inventory
	members map[string]map[string]string
	errs    map[string]error
}

// Of returns the name of the group that manages a VM, or "".
func (g *Groups) Of(ctx context.Context, api *cloud.Cloud, view *View, vm *cloud.VM) (string, error) {
	if g.round != view.Inventory {
		g.round = view.Inventory
		g.members = map[string]map[string]string{}
		g.errs = map[string]error{}
	}
	if _, asked := g.errs[vm.FolderID]; !asked {
		g.members[vm.FolderID], g.errs[vm.FolderID] = api.GroupMembers(ctx, vm.FolderID)
	}
	if err := g.errs[vm.FolderID]; err != nil {
		return "", fmt.Errorf("listing instance groups: %w", err)
	}
	return g.members[vm.FolderID][vm.ID], nil
}
