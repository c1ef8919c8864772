package balancers

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
)

// maxTargets is Yandex's limit for a group.
const maxTargets = 254

// draft is a group as it should become.
type draft struct {
	before *cloud.TargetGroup
	after  cloud.TargetGroup
	// subnets has the one subnet that the group may have in each zone.
	subnets map[string]string
	// isClosed is set where it keeps a target whose zone is not known, or that is in another network.
	isClosed       bool
	added, removed []string
}

func (g *draft) fits(t target) bool {
	subnet := g.subnets[t.zone]
	return !g.isClosed && len(g.after.Targets) < maxTargets && (subnet == "" || subnet == t.SubnetID)
}

func (g *draft) put(t target) {
	g.after.Targets = append(g.after.Targets, t.Target)
	g.subnets[t.zone] = t.SubnetID
}

// decideGroups is the rules for targets. isNeeded says that some Service needs a balancer.
func (d *decider) decideGroups(isNeeded bool) {
	isNeeded = isNeeded || slices.ContainsFunc(d.groups, func(group cloud.TargetGroup) bool { return d.ourGroups[group.Name] && d.isAttached(group.ID) })
	if !isNeeded {
		for i, group := range d.groups {
			if d.ourGroups[group.Name] {
				d.deleteGroup(&d.groups[i], "no balancer is left")
			}
		}
		return
	}
	if d.adoptGroup() {
		return
	}
	for _, skipped := range d.targets.skipped {
		d.skip(skipped)
	}
	for _, g := range d.draftGroups() {
		switch {
		case g.before == nil:
			d.writeGroup(nil, &g.after, control.Create, fmt.Sprintf("the target group %s, with %s", g.after.Name, control.Some(g.added)))
		case len(g.added)+len(g.removed) > 0:
			d.writeGroup(g.before, &g.after, control.Update, fmt.Sprintf("the target group %s, %s", g.after.Name, g.summary()))
		case len(g.after.Targets) == 0 && !d.isAttached(g.before.ID):
			d.deleteGroup(g.before, "it is empty")
		case !maps.Equal(g.before.Labels, g.after.Labels):
			d.writeGroup(g.before, &g.after, control.Update, fmt.Sprintf("the target group %s, to have this cluster's labels", g.after.Name))
		}
	}
}

func (d *decider) adoptGroup() bool {
	for i := range d.groups {
		group := &d.groups[i]
		if d.isDeckhouses(group) {
			after := *group
			after.Labels = d.owner.Mark(group.Labels)
			d.writeGroup(group, &after, adopt, fmt.Sprintf("the target group %s, by adding labels", group.Name))
			return true
		}
	}
	return false
}

// draftGroups leaves each target in the group that it is in, since a move would cut its
// traffic. A new one goes to the first group that it fits, or else to a new group.
func (d *decider) draftGroups() []*draft {
	placed, goes := d.targets.free, d.decideRemovals()
	unplaced := make(map[cloud.Target]target, len(placed))
	for _, t := range placed {
		unplaced[t.Target] = t
	}
	var drafts []*draft
	for i, group := range d.groups {
		if !d.ourGroups[group.Name] {
			continue
		}
		g := &draft{before: &d.groups[i], after: group, subnets: map[string]string{}}
		g.after.Labels = d.owner.Mark(group.Labels)
		g.after.Targets = nil
		for _, present := range group.Targets {
			t, isWanted := unplaced[present]
			delete(unplaced, present)
			switch {
			case isWanted:
				g.put(t)
			case goes[present]:
				g.removed = append(g.removed, present.Address)
			default:
				subnet, isKnown := d.subnets.Known[present.SubnetID]
				g.put(target{Target: present, zone: subnet.Zone})
				g.isClosed = g.isClosed || !isKnown || subnet.NetworkID != d.targets.network
			}
		}
		drafts = append(drafts, g)
	}
	for _, t := range placed {
		if _, isNew := unplaced[t.Target]; !isNew {
			continue
		}
		delete(unplaced, t.Target)
		i := slices.IndexFunc(drafts, func(g *draft) bool { return g.fits(t) })
		if i < 0 && d.inDoubt() && len(drafts) > 0 {
			continue // A doubt passes, and a group that was split off in it would stay.
		}
		if i < 0 {
			i = len(drafts)
			drafts = append(drafts, d.newDraft(drafts))
		}
		drafts[i].put(t)
		drafts[i].added = append(drafts[i].added, fmt.Sprintf("%s (%s)", t.Address, t.node.Name))
	}
	return drafts
}

// newDraft takes the first free name, so that a create which is sent twice makes one group. The name
// lacks the cluster's, since Deckhouse's CCM deletes every group whose name contains its own cluster's.
func (d *decider) newDraft(drafts []*draft) *draft {
	for number := 1; ; number++ {
		name := fmt.Sprintf("yc-node-%s-%d", cloud.ShortHash(d.ClusterName), number)
		isListed := slices.ContainsFunc(d.groups, func(group cloud.TargetGroup) bool { return group.Name == name })
		isDrafted := slices.ContainsFunc(drafts, func(g *draft) bool { return g.after.Name == name })
		if !isListed && !isDrafted {
			return &draft{after: cloud.TargetGroup{Name: name, Labels: d.owner.Mark(nil)}, subnets: map[string]string{}}
		}
	}
}

func (g *draft) summary() string {
	var parts []string
	if len(g.added) > 0 {
		parts = append(parts, "adding "+control.Some(g.added))
	}
	if len(g.removed) > 0 {
		parts = append(parts, "removing "+control.Some(g.removed))
	}
	return strings.Join(parts, "; ")
}

func (d *decider) deleteGroup(group *cloud.TargetGroup, why string) {
	if !d.inDoubt() {
		d.writeGroup(group, nil, control.Delete, fmt.Sprintf("the target group %s, since %s", group.Name, why))
	}
}
