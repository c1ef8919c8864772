package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/kube"
)

const (
	// probeInterval is how soon a policy that has been opened takes effect.
	probeInterval = time.Minute
	// So many dry runs may be refused right after a refused write, and then in each interval.
	firstProbes = 16
	laterProbes = 3
)

// refusals are the changes that are left out because the API server turned them
// down. The agent cannot read the admission policy, or know what else guards Nodes,
// so it finds out by dry-run writes, halving each group that is refused.
type refusals struct {
	// groups is a queue: the first is tried next.
	groups []refusedGroup
	// probesLeft is how many more dry runs may be refused before nextProbeAt.
	probesLeft  int
	nextProbeAt time.Time
	// passed are the changes that dry runs have accepted and that are not yet written.
	passed []plan.Change
}

type refusedGroup struct {
	changes []plan.Change
	// said is the API server's refusal. It is empty until a dry run has confirmed one.
	said string
	// tried is false for half of a refused group, which may hold no refused change.
	tried bool
}

// leaveOutLeastImportant takes a refused write. It reports whether there was
// anything in it that the Node can do without.
func (r *refusals) leaveOutLeastImportant(changes []plan.Change, refusal error, now time.Time) bool {
	least := plan.Required
	for _, change := range changes {
		least = max(least, change.Importance)
	}
	if least == plan.Required {
		return false
	}
	suspects := slices.DeleteFunc(slices.Clone(changes), func(c plan.Change) bool { return c.Importance != least })
	passed := idsOf(r.passed)
	allPassed := !slices.ContainsFunc(changes, func(c plan.Change) bool { return c.Importance != plan.Required && !passed[c.ChangeID] })
	r.passed = nil
	if allPassed || suspects[0].Field == plan.Condition {
		// Dry runs could tell no more: they passed these already, or there are only two.
		r.refuse(suspects, refusal, now)
		return true
	}
	r.groups = slices.Insert(r.groups, 0, refusedGroup{changes: suspects})
	r.probesLeft = firstProbes
	r.nextProbeAt = now.Add(probeInterval)
	return true
}

// refuse leaves changes out until the next interval.
func (r *refusals) refuse(changes []plan.Change, refusal error, now time.Time) {
	if len(r.groups) == 0 {
		r.probesLeft = 0
		r.nextProbeAt = now.Add(probeInterval)
	}
	r.groups = append(r.groups, refusedGroup{changes: changes, said: fmt.Sprintf("%.500s", refusal), tried: true})
}

// keepOnly forgets the changes that are no longer needed.
func (r *refusals) keepOnly(needed map[plan.ChangeID]bool) {
	isObsolete := func(c plan.Change) bool { return !needed[c.ChangeID] }
	for i := range r.groups {
		r.groups[i].changes = slices.DeleteFunc(r.groups[i].changes, isObsolete)
	}
	r.groups = slices.DeleteFunc(r.groups, func(g refusedGroup) bool { return len(g.changes) == 0 })
	r.passed = slices.DeleteFunc(r.passed, isObsolete)
}

// leftOut returns the changes that were refused, and those that are only suspected.
func (r *refusals) leftOut() (refused map[plan.ChangeID]string, suspected map[plan.ChangeID]bool) {
	refused, suspected = map[plan.ChangeID]string{}, map[plan.ChangeID]bool{}
	for _, group := range r.groups {
		for _, change := range group.changes {
			switch {
			case group.said == "":
				suspected[change.ChangeID] = true
			case group.tried && len(group.changes) == 1:
				refused[change.ChangeID] = group.said
			default:
				refused[change.ChangeID] = "(of several changes that were tried together) " + group.said
			}
		}
	}
	return refused, suspected
}

func (r *refusals) probeIsDue(now time.Time) bool {
	return len(r.groups) > 0 && (r.probesLeft > 0 || !now.Before(r.nextProbeAt))
}

func (r *refusals) nextProbe() time.Time {
	if len(r.groups) == 0 {
		return time.Time{}
	}
	return r.nextProbeAt
}

// probe tries the groups in turn, and lets in those that pass. What it has learned
// stays if it fails part of the way, as it does when the Node changes.
func (r *refusals) probe(ctx context.Context, api API, node *corev1.Node, now time.Time) error {
	// A server that refuses even an empty patch objects to us, and to no one change.
	if err := dryRun(ctx, api, node, nil); err != nil {
		return fmt.Errorf("writing the Node: %w", err)
	}
	isRetry := !now.Before(r.nextProbeAt)
	if isRetry {
		r.probesLeft = max(r.probesLeft, laterProbes)
		r.nextProbeAt = now.Add(probeInterval)
		// Conditions have no dry run, and are simply written again.
		r.groups = slices.DeleteFunc(r.groups, func(g refusedGroup) bool { return g.changes[0].Field == plan.Condition })
	}
	for triedAgain := 0; r.probesLeft > 0; {
		// Each group that is new gets its turn before any is tried a second time.
		i := slices.IndexFunc(r.groups, func(g refusedGroup) bool { return !g.tried })
		if i < 0 && isRetry && triedAgain < len(r.groups) {
			i = 0
			triedAgain++
		}
		if i < 0 {
			break
		}
		if err := r.probeGroup(ctx, api, node, i); err != nil {
			return fmt.Errorf("finding out which change to the Node is refused: %w", err)
		}
	}
	r.probesLeft = 0
	return nil
}

func (r *refusals) probeGroup(ctx context.Context, api API, node *corev1.Node, i int) error {
	group := r.groups[i]
	// With what has passed, since a policy may limit the sum.
	err := dryRun(ctx, api, node, slices.Concat(r.passed, group.changes))
	if err != nil && !kube.IsRefusal(err) {
		return err
	}
	r.groups = slices.Delete(r.groups, i, i+1)
	if err == nil {
		r.passed = append(r.passed, group.changes...)
		if group.tried {
			// The policy has changed, so the next write tries everything.
			r.groups = nil
		}
		return nil
	}
	r.probesLeft--
	said := fmt.Sprintf("%.500s", err)
	if len(group.changes) == 1 {
		r.groups = append(r.groups, refusedGroup{changes: group.changes, said: said, tried: true})
		return nil
	}
	first, second := split(group.changes)
	r.groups = append(r.groups, refusedGroup{changes: first, said: said}, refusedGroup{changes: second, said: said})
	return nil
}

func dryRun(ctx context.Context, api API, node *corev1.Node, changes []plan.Change) error {
	patch := nodePatch(node, changes)
	on := kube.VersionOf(node)
	if patch.Taints == nil {
		// Only taints are written as a whole list, so only they need the very version.
		on.ResourceVersion = ""
	}
	return api.TryPatchNode(ctx, on, patch)
}

// split cuts changes in two where neighboring keys have least in common, and
// otherwise in the middle. A policy tends to refuse keys by their prefix.
func split(changes []plan.Change) (first, second []plan.Change) {
	sorted := slices.SortedFunc(slices.Values(changes), func(a, b plan.Change) int { return strings.Compare(a.Target(), b.Target()) })
	middle := len(sorted) / 2
	shared := func(i int) int { return commonPrefixLength(sorted[i-1].Target(), sorted[i].Target()) }
	distance := func(i int) int { return max(i-middle, middle-i) }
	cut := middle
	for i := 1; i < len(sorted); i++ {
		if cmp.Or(cmp.Compare(shared(i), shared(cut)), cmp.Compare(distance(i), distance(cut))) < 0 {
			cut = i
		}
	}
	return sorted[:cut:cut], sorted[cut:]
}

func commonPrefixLength(a, b string) int {
	n := 0
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
