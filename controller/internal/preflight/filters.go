package preflight

import (
	"context"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// NodeNIC is the NIC by which some traffic reaches a Node.
type NodeNIC struct {
	Node, NetworkID string
	GroupIDs        []string
	// Err says why the NIC is not known.
	Err error
}

// Filter is the security groups that some Nodes have in common. Traffic passes if a rule of any one of them lets it.
type Filter struct {
	nodes []string
	// groups are those that could be read, and unknown is why there may be more.
	groups  []cloud.SecurityGroup
	unknown *obstacle
	// isDefault says that the NICs name no group, and so get their network's default one.
	isDefault bool
}

// ReadFilters reads the groups once for all the NICs that have the same ones.
func ReadFilters(ctx context.Context, api *cloud.Cloud, nics []NodeNIC) (filters []Filter) {
	type likeness struct{ network, groups, err string }
	places := map[likeness]int{}
	for _, nic := range nics {
		key := likeness{network: nic.NetworkID, groups: strings.Join(slices.Sorted(slices.Values(nic.GroupIDs)), " ")}
		if nic.Err != nil {
			key.err = nic.Err.Error()
		}
		i, isRead := places[key]
		if !isRead {
			i = len(filters)
			places[key] = i
			filters = append(filters, readFilter(ctx, api, nic))
		}
		filters[i].nodes = append(filters[i].nodes, nic.Node)
	}
	return filters
}

func readFilter(ctx context.Context, api *cloud.Cloud, nic NodeNIC) Filter {
	if cloud.MeaningOf(nic.Err) == cloud.Denied {
		return Filter{unknown: unreadable("the NIC's subnet", "its folder", nic.Err)}
	}
	if nic.Err != nil {
		return Filter{unknown: &obstacle{nic.Err.Error(), "`yc-node-controller plan` shows what that means for the Node."}}
	}
	ids := nic.GroupIDs
	filter := Filter{isDefault: len(ids) == 0}
	if filter.isDefault {
		network, err := api.NetworkDetails(ctx, nic.NetworkID)
		if err != nil {
			return Filter{unknown: unreadable("the network "+nic.NetworkID, "its folder", err)}
		}
		if network.DefaultGroupID == "" {
			// Yandex does not document what passes then.
			return Filter{unknown: &obstacle{"the NIC has no security group, and its network no default one", "Give the NIC a security group that admits all that the Node needs."}}
		}
		ids = []string{network.DefaultGroupID}
	}
	for _, id := range ids {
		group, err := api.SecurityGroup(ctx, id)
		if err != nil {
			filter.unknown = unreadable("the security group "+id, "its folder", err)
			continue
		}
		filter.groups = append(filter.groups, group)
	}
	return filter
}
