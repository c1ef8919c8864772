// Package apply is the one place where the agent writes its Node.
package apply

import (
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

// maxRounds bounds the decisions in one Converge. Each conflict costs one.
const maxRounds = 12

// API is the part of the Kubernetes API that the writer uses.
type API interface {
	Node(ctx context.Context, name string) (*corev1.Node, error)
	PatchNodeStatus(ctx context.Context, on kube.Version, patch kube.StatusPatch) (*corev1.Node, error)
	PatchNode(ctx context.Context, on kube.Version, patch kube.NodePatch) (*corev1.Node, error)
	TryPatchNode(ctx context.Context, on kube.Version, patch kube.NodePatch) error
}

// Writer brings a Node to what the plan wants. It remembers which changes were
// refused and which keep being undone.
type Writer struct {
	API    API
	DryRun bool

	node     types.UID
	refusals refusals
	disputes disputes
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
// It writes the status first, and decides again on the API server's reply. Each
// write holds only for the version that it was decided on. So the taint can leave
// only a Node that has its addresses, and no write of others is lost.
func (w *Writer) Converge(ctx context.Context, node *corev1.Node, observe func(*corev1.Node) plan.Input) (Result, error) {
	result := Result{Node: node}
	var (
		err     error
		written []plan.Change
	)
	for range maxRounds {
		in := observe(result.Node)
		decided := w.decide(&in)
		result.Warnings = slices.Concat(decided.Warnings, w.disputes.warnings(in.Node))
		result.Revisit = earliest(w.refusals.expiry, w.disputes.nextRelease(in.Now))
		if i := slices.IndexFunc(decided.Changes, func(c plan.Change) bool { return slices.ContainsFunc(written, sameAs(c)) }); i >= 0 {
			return result, fmt.Errorf("the API server accepted the change %q and did not make it; look for a mutating admission webhook on nodes", decided.Changes[i])
		}
		result.Done = append(result.Done, written...)
		if len(decided.Changes) == 0 {
			return result, nil
		}
		if w.DryRun {
			result.Done = decided.Changes
			return result, nil
		}

		var next *corev1.Node
		if next, written, err = w.write(ctx, in, decided); apierrors.IsConflict(err) {
			next, err = w.API.Node(ctx, node.Name)
		}
		if kube.IsGone(err) {
			return result, nil // The watch will tell when it is back.
		} else if err != nil {
			return result, err
		}
		w.disputes.wrote(written, in.Now)
		result.Node = next
	}
	result.Done = append(result.Done, written...)
	return result, fmt.Errorf("others changed the Node during each of %d tries", maxRounds)
}

// decide completes an input with what the writer remembers, and plans.
func (w *Writer) decide(in *plan.Input) plan.Plan {
	if in.Node.UID != w.node {
		w.node, w.refusals, w.disputes = in.Node.UID, refusals{}, disputes{}
	}
	in.Refused = w.refusals.current(in.Now)
	decided := plan.Decide(*in)
	if in.Held = w.disputes.hold(decided.Changes, in.Now); len(in.Held) > 0 {
		return plan.Decide(*in)
	}
	return decided
}

// write makes the plan's next write. If optional changes are refused, it learns
// which, writes nothing, and returns the Node as it was.
func (w *Writer) write(ctx context.Context, in plan.Input, decided plan.Plan) (*corev1.Node, []plan.Change, error) {
	on := kube.VersionOf(in.Node)
	changes := slices.DeleteFunc(slices.Clone(decided.Changes), func(c plan.Change) bool { return !c.Field.InStatus() })
	if len(changes) > 0 {
		node, err := w.API.PatchNodeStatus(ctx, on, statusPatch(decided))
		if err != nil {
			return nil, nil, fmt.Errorf("writing the Node's status: %w", err)
		}
		return node, changes, nil
	}
	node, err := w.API.PatchNode(ctx, on, nodePatch(decided))
	if kube.IsRefusal(err) {
		if err = w.refusals.find(ctx, w.API, in, decided, err); err == nil {
			return in.Node, nil, nil
		}
	}
	if err != nil {
		return nil, nil, fmt.Errorf("writing the Node: %w", err)
	}
	return node, decided.Changes, nil
}

func sameAs(c plan.Change) func(plan.Change) bool {
	return func(other plan.Change) bool { return other.ChangeID == c.ChangeID }
}

func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
