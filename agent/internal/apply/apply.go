// Package apply is the one place where the agent writes its Node.
package apply

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
)

// maxRounds bounds the decisions in one Converge. Each conflict or refusal costs one.
const maxRounds = 16

// API is the part of the Kubernetes API that the writer uses.
type API interface {
	Node(ctx context.Context, name string) (*corev1.Node, error)
	PatchNodeStatus(ctx context.Context, on kube.Version, patch kube.StatusPatch) (*corev1.Node, error)
	PatchNode(ctx context.Context, on kube.Version, patch kube.NodePatch) (*corev1.Node, error)
	TryPatchNode(ctx context.Context, on kube.Version, patch kube.NodePatch) error
}

// Writer brings a Node to what the plan wants. It remembers which changes were
// refused, which keep being undone, and which values flap.
type Writer struct {
	API    API
	DryRun bool

	node     types.UID
	refusals refusals
	reverts  revertTracker
	flaps    flapDamper
}

// Result is what a Converge came to, also when it failed part of the way.
type Result struct {
	// Node is the newest state seen.
	Node     *corev1.Node
	Done     []plan.Change
	Warnings []reason.Notice
	// Revisit, if not zero, is when a change that was left out may be tried again.
	Revisit time.Time
}

// Converge decides and writes until nothing is left to write. observe gives the
// decision's input for a state of the Node.
//
// It writes the addresses first, and decides again on the API server's reply. Each
// write is made only on the version that it was decided on. So the taint can leave
// only a Node that has its addresses, and no write of others is lost.
func (w *Writer) Converge(ctx context.Context, node *corev1.Node, observe func(*corev1.Node) plan.Input) (Result, error) {
	result := Result{Node: node}
	var written []plan.Change
	for range maxRounds {
		in := observe(result.Node)
		made, err := w.checkWritten(in, written)
		result.Done = append(result.Done, made...)
		decided := w.decide(in)
		result.Warnings = slices.Concat(decided.Warnings, w.reverts.warnings(in.Node), w.flaps.warnings(in.Node, in.Now))
		result.Revisit = earliest(w.refusals.nextProbe(), w.reverts.nextRetry(in.Now), w.flaps.nextWrite(in.Now))
		switch {
		case err != nil:
			return result, err
		case w.DryRun:
			result.Done = decided.Changes
			return result, nil
		case len(decided.Changes) > 0:
			result.Node, written, err = w.write(ctx, in, decided)
		case w.refusals.probeIsDue(in.Now):
			// Only now, with all else written, is there time to find out what was refused.
			written = nil
			err = w.refusals.probe(ctx, w.API, in.Node, in.Now)
		default:
			return result, nil
		}

		if apierrors.IsConflict(err) {
			var current *corev1.Node
			current, err = w.API.Node(ctx, node.Name)
			result.Node = cmp.Or(current, result.Node)
		}
		if kube.IsGone(err) {
			return result, nil // The watch will tell when it is back.
		}
		if err != nil {
			return result, err
		}
	}
	result.Done = append(result.Done, written...)
	return result, fmt.Errorf("others changed the Node during each of %d tries", maxRounds)
}

// checkWritten returns those of the last write's changes that its reply shows. A
// mutating webhook can drop one, which counts as refusing it.
func (w *Writer) checkWritten(in plan.Input, written []plan.Change) (made []plan.Change, err error) {
	if len(written) == 0 {
		return nil, nil
	}
	const dropped = "the API server accepted the change %q and did not make it; look for a mutating admission webhook on nodes"
	stillNeeded := idsOf(plan.Decide(in).Changes)
	for _, change := range written {
		switch {
		case !stillNeeded[change.ChangeID]:
			made = append(made, change)
		case change.Importance != plan.Required:
			w.refusals.refuse([]plan.Change{change}, fmt.Errorf(dropped, change), in.Now)
		case err == nil:
			err = fmt.Errorf(dropped, change)
		}
	}
	w.reverts.wrote(made, in.Now)
	w.flaps.wrote(made, in.Now)
	return made, err
}

// decide completes an input with what the writer remembers, and plans.
func (w *Writer) decide(in plan.Input) plan.Plan {
	if in.Node.UID != w.node {
		*w = Writer{API: w.API, DryRun: w.DryRun, node: in.Node.UID, reverts: revertTracker{}, flaps: flapDamper{}}
	}
	decided := plan.Decide(in)
	w.refusals.keepOnly(idsOf(decided.Changes))
	in.Refused, in.Postponed = w.refusals.leftOut()
	if len(in.Refused)+len(in.Postponed) > 0 {
		decided = plan.Decide(in)
	}

	postponed := w.reverts.postpone(decided.Changes, in.Now)
	if !plan.Uninitialized(in.Node) {
		postponed = append(postponed, w.flaps.postpone(decided.Changes, in.Now)...)
	}
	if len(postponed) == 0 {
		return decided
	}
	for _, id := range postponed {
		in.Postponed[id] = true
	}
	return plan.Decide(in)
}

// write makes the plan's next write, and returns the Node as it then is. If that is
// refused, and has changes that can be left out, the next decision leaves them out.
func (w *Writer) write(ctx context.Context, in plan.Input, decided plan.Plan) (*corev1.Node, []plan.Change, error) {
	changes := nextWrite(decided.Changes)
	on := kube.VersionOf(in.Node)
	var node *corev1.Node
	var err error
	what := "the Node"
	if changes[0].Field.InStatus() {
		what = "the Node's status"
		node, err = w.API.PatchNodeStatus(ctx, on, statusPatch(changes, decided.Want))
	} else {
		node, err = w.API.PatchNode(ctx, on, nodePatch(in.Node, changes))
	}
	if err == nil {
		return node, changes, nil
	}
	if kube.IsRefusal(err) {
		leftSomeOut := w.refusals.leaveOutLeastImportant(changes, err, in.Now)
		if leftSomeOut {
			return in.Node, nil, nil
		}
		// The required changes alone are refused, so the others were not to blame.
		w.refusals = refusals{}
	}
	return in.Node, nil, fmt.Errorf("writing %s: %w", what, err)
}

// nextWrite picks the changes to the status, or the others. The status goes first,
// unless it holds only conditions and a taint is to be placed, or the Node initialized.
func nextWrite(changes []plan.Change) []plan.Change {
	var status, others []plan.Change
	for _, change := range changes {
		if change.Field.InStatus() {
			status = append(status, change)
		} else {
			others = append(others, change)
		}
	}
	hasAddresses := slices.ContainsFunc(status, func(c plan.Change) bool { return c.Field == plan.Addresses })
	isPressing := slices.ContainsFunc(others, func(c plan.Change) bool { return c.Initializes() || c.Field == plan.Taint && !c.Remove })
	if len(status) == 0 || isPressing && !hasAddresses {
		return others
	}
	return status
}

func idsOf(changes []plan.Change) map[plan.ChangeID]bool {
	ids := make(map[plan.ChangeID]bool, len(changes))
	for _, change := range changes {
		ids[change.ChangeID] = true
	}
	return ids
}

// earliest ignores zero times.
func earliest(times ...time.Time) time.Time {
	var first time.Time
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}
