package verdict

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/managed"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Boot is the boot that the kubelet of a Node with boot taints last reported.
type Boot struct {
	ID string
	// Recorded says that the agent has dealt with this boot's taints.
	Recorded bool
}

// bootOf takes a record that cannot be read for one with boot taints.
func bootOf(node *corev1.Node) *Boot {
	id := node.Status.NodeInfo.BootID
	record, err := managed.Parse(node.Annotations[keys.AnnotationManaged])
	if id == "" || err == nil && record.BootID == "" {
		return nil
	}
	return &Boot{ID: id, Recorded: record.BootID == id}
}

// AwaitsAgent is true for a Node that is Ready in a boot whose taints its agent has not placed.
func (n *Node) AwaitsAgent() bool { return n.Ready && n.Boot != nil && !n.Boot.Recorded }

// BootWarning speaks for an agent that did not come back. It takes the time since which the
// Node AwaitsAgent, and returns the Warning if that is due, or else when it will be.
func (r Rules) BootWarning(node *Node, since, now time.Time) (message string, due time.Time) {
	due = since.Add(r.UninitializedWarningAfter)
	if now.Before(due) {
		return "", due
	}
	effect := "its gates are open"
	if node.hasTaint(keys.TaintShutdown) || node.hasTaint(keys.TaintHold) {
		effect = "pods are kept off it"
	}
	return fmt.Sprintf("The Node has been Ready for over %s in a boot that its agent has not recorded, so it lacks its boot taints, and %s. "+
		"Check that yc-node-agent runs on it, and run `yc-node-agent doctor` there. "+
		"If the agent is gone for good, run `kubectl annotate node %s %s-`, and remove any taint %s.",
		r.UninitializedWarningAfter, effect, node.Name, keys.AnnotationManaged, keys.TaintHold), time.Time{}
}
