package apply

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/kube"
)

// refusalMemory is how soon a policy that has been opened takes effect.
const refusalMemory = time.Minute

// refusals are the optional changes that the API server has turned down. The
// agent cannot read the admission policy, or know what else guards Nodes, so it
// learns them by asking.
type refusals struct {
	said   map[plan.ChangeID]string
	expiry time.Time
}

func (r *refusals) current(now time.Time) map[plan.ChangeID]string {
	if !now.Before(r.expiry) {
		*r = refusals{}
	}
	return r.said
}

// find works out, by dry-run writes, which optional changes a refusal was for.
// It returns the refusal itself if they are not to blame.
func (r *refusals) find(ctx context.Context, api API, in plan.Input, decided plan.Plan, refusal error) error {
	suspects := slices.DeleteFunc(slices.Clone(decided.Changes), func(c plan.Change) bool { return !c.Optional })
	if len(suspects) == 0 {
		return refusal
	}
	// All start left out, and each is let back in once it has been accepted.
	held := map[plan.ChangeID]bool{}
	maps.Copy(held, in.Held)
	in.Held = held
	leaveOut := func(changes []plan.Change, out bool) {
		for _, c := range changes {
			held[c.ChangeID] = out
		}
	}
	try := func() error { return api.TryPatchNode(ctx, kube.VersionOf(in.Node), nodePatch(plan.Decide(in))) }
	leaveOut(suspects, true)
	if err := try(); err != nil {
		return err
	}

	found := map[plan.ChangeID]string{}
	for queue := [][]plan.Change{suspects}; len(queue) > 0; queue = queue[1:] {
		group := queue[0]
		leaveOut(group, false)
		err := try()
		if err == nil {
			continue
		}
		if !kube.IsRefusal(err) {
			return err
		}
		leaveOut(group, true)
		if half := len(group) / 2; half > 0 {
			queue = append(queue, group[:half], group[half:])
		} else {
			found[group[0].ChangeID] = fmt.Sprintf("%.500s", err)
		}
	}
	if len(found) == 0 {
		return refusal
	}
	maps.Copy(found, r.said)
	r.said, r.expiry = found, in.Now.Add(refusalMemory)
	return nil
}
