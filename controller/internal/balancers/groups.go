package balancers

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
)

const (
	// maxTargets is Yandex's limit for a group.
	maxTargets = 254
	// provenAfter is more than twice what the default check takes to find a new target healthy.
	provenAfter = 10 * time.Second
)

// draft is a group as it should become.
type draft struct {
	before *cloud.TargetGroup
	after  cloud.TargetGroup
	// subnets has the one subnet that the group may have in each zone.
	subnets map[string]string
	// isClosed is set where it keeps a target whose zone is not known.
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
	isNeeded = isNeeded || slices.ContainsFunc(d.groups, func(group cloud.TargetGroup) bool { return d.owns(group.Labels) && d.isAttached(group.ID) })
	if !isNeeded {
		for i, group := range d.groups {
			if d.owns(group.Labels) {
				d.deleteGroup(&d.groups[i], "no balancer is left")
			}
		}
		return
	}
	if d.adoptGroup() {
		return
	}
	for _, skipped := range d.targets.skipped {
		d.skip(skipped.node, skipped.why)
	}
	for _, g := range d.draftGroups() {
		switch {
		case g.before == nil:
			d.writeGroup(nil, &g.after, control.Create, fmt.Sprintf("the target group %s, with %s", g.after.Name, control.Some(g.added)))
		case len(g.added)+len(g.removed) > 0:
			d.writeGroup(g.before, &g.after, control.Update, fmt.Sprintf("the target group %s, %s", g.after.Name, g.summary()))
		case len(g.after.Targets) == 0 && !d.isAttached(g.before.ID):
			d.deleteGroup(g.before, "it is empty")
		}
	}
}

func (d *decider) isAttached(groupID string) bool {
	return slices.ContainsFunc(d.balancers, func(b cloud.Balancer) bool {
		return slices.ContainsFunc(b.Groups, func(a cloud.Attachment) bool { return a.GroupID == groupID })
	})
}

// isDeckhouses goes by the whole name, since one cluster's name may contain another's.
func (d *decider) isDeckhouses(group *cloud.TargetGroup) bool {
	_, isOwned := group.Labels[cloud.LabelCluster]
	return !isOwned && d.targets.network != "" && group.Name == d.ClusterName+d.targets.network
}

func (d *decider) adoptGroup() bool {
	for i := range d.groups {
		group := &d.groups[i]
		if d.isDeckhouses(group) {
			after := *group
			after.Labels = cloud.WithLabels(group.Labels, map[string]string{cloud.LabelCluster: d.clusterLabel()})
			d.writeGroup(group, &after, adopt, fmt.Sprintf("the target group %s, by adding a label", group.Name))
			return true
		}
	}
	return false
}

// draftGroups leaves each target in the group that it is in, since a move would cut its
// traffic. A new one goes to the first group that it fits, or else to a new group.
func (d *decider) draftGroups() []*draft {
	placed := d.free(d.targets.wanted, d.skip)
	// With no target left, the likelier cause is a mistyped selector or folder.
	keepsAll := d.inDoubt() || len(placed) == 0
	if !keepsAll && !slices.ContainsFunc(placed, func(t target) bool { return d.isProven(t.Target) }) {
		// Every wanted target has yet to pass its checks, so the excluded Nodes that are still in serve until then.
		for _, t := range d.free(d.targets.excluded, func(*corev1.Node, error) {}) {
			if d.isProven(t.Target) {
				placed = append(placed, t)
			}
		}
	}
	unplaced := make(map[cloud.Target]target, len(placed))
	for _, t := range placed {
		unplaced[t.Target] = t
	}
	var drafts []*draft
	for i, group := range d.groups {
		if !d.owns(group.Labels) {
			continue
		}
		g := &draft{before: &d.groups[i], after: group, subnets: map[string]string{}}
		g.after.Targets = nil
		for _, present := range group.Targets {
			t, isWanted := unplaced[present]
			delete(unplaced, present)
			switch {
			case isWanted:
				g.put(t)
			case keepsAll:
				g.after.Targets = append(g.after.Targets, present)
				g.isClosed = true
			default:
				g.removed = append(g.removed, present.Address)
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
		if i < 0 && keepsAll && len(drafts) > 0 {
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

// isProven reports whether a target has been in a group for long enough to pass its checks. In a plan, that wait is over.
func (w *world) isProven(target cloud.Target) bool {
	since, isPresent := w.seenSince[target]
	return w.IsPreview || isPresent && w.Now.Sub(since) >= provenAfter
}

// free leaves out the targets that are in someone else's group, since a NIC can be in only one.
func (w *world) free(all []target, skip func(*corev1.Node, error)) []target {
	taken := map[cloud.Target]string{}
	maps.Copy(taken, w.taken)
	for _, group := range w.groups {
		isOurs := w.owns(group.Labels)
		for _, present := range group.Targets {
			taken[present] = group.Name
			if isOurs {
				delete(taken, present)
			}
		}
	}
	var free []target
	for _, t := range all {
		if group, isTaken := taken[t.Target]; isTaken {
			skip(t.node, fmt.Errorf("its address %s is in the target group %s, which is not this cluster's. Take it out of that group", t.Address, group))
			continue
		}
		free = append(free, t)
	}
	return free
}

// newDraft takes the first free name, so that a create which is sent twice makes one group. The name
// lacks the cluster's, since Deckhouse's CCM deletes every group whose name contains its own cluster's.
func (d *decider) newDraft(drafts []*draft) *draft {
	for number := 1; ; number++ {
		name := fmt.Sprintf("yc-node-%s-%d", cloud.ShortHash(d.ClusterName), number)
		isListed := slices.ContainsFunc(d.groups, func(group cloud.TargetGroup) bool { return group.Name == name })
		isDrafted := slices.ContainsFunc(drafts, func(g *draft) bool { return g.after.Name == name })
		if !isListed && !isDrafted {
			return &draft{after: cloud.TargetGroup{Name: name, Labels: map[string]string{cloud.LabelCluster: d.clusterLabel()}}, subnets: map[string]string{}}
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
