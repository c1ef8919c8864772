package plan

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// nodeIsOurs is false for a Node whose providerID names anything but this VM.
func nodeIsOurs(in Input) bool {
	if in.Node.Spec.ProviderID == "" {
		return true
	}
	id, err := providerid.Parse(in.Node.Spec.ProviderID)
	if err != nil {
		return false
	}
	// A recorded ID lets a VM keep its Node when it is renamed or moved.
	return namedInstance(in.Node) == in.VM.ID || id == providerid.ID{Folder: in.VM.FolderID, Zone: in.VM.Zone, Name: in.VM.Name}
}

// namedInstance returns the ID by which a Node names its VM, or "".
func namedInstance(node *corev1.Node) string {
	id, err := providerid.Parse(node.Spec.ProviderID)
	if err == nil && id.ByName() {
		return node.Annotations[keys.AnnotationInstanceID]
	}
	return id.InstanceID
}

// anotherVMsNode warns of a Node that is not ours. If the kubelet here runs it all
// the same, its pods would get the old VM's address and disks, so it is tainted.
func (d *draft) anotherVMsNode() {
	node := d.in.Node
	runsHere := node.Status.NodeInfo.BootID != "" && node.Status.NodeInfo.BootID == d.in.Settings.BootID
	effect := "leaves the Node unchanged"
	if runsHere && namedInstance(node) != "" {
		d.edit(refusable(set(Taint, taintID(keys.TaintWrongVM, corev1.TaintEffectNoSchedule), "", "the providerID, which names another VM")))
		effect = "keeps new pods off with the taint " + keys.TaintWrongVM + ", and changes nothing else"
	}
	d.warn(reason.ProviderIDMismatch, "The Node has the providerID %.200q, but this VM is %s, so the agent %s. A providerID cannot be edited. %s",
		node.Spec.ProviderID, providerid.ID{InstanceID: d.in.VM.ID}, effect, mismatchAdvice(node, runsHere))
}

func mismatchAdvice(node *corev1.Node, runsHere bool) string {
	replace := noderole.HowToReplace(node.Name, noderole.IsControlPlane(node))
	provider, _, _ := strings.Cut(node.Spec.ProviderID, "://")
	_, err := providerid.Parse(node.Spec.ProviderID)
	switch {
	case !runsHere && node.Status.NodeInfo.BootID != "":
		return "The Node's boot ID is not this machine's, so it may be another machine's live Node: check --node-name. " +
			"If this VM has just taken over the name, wait for its kubelet to report."
	case provider == "k3s" || provider == "rke2":
		return fmt.Sprintf("The cloud controller built into %s gave it. Start every server with --disable-cloud-controller, and then %s.", provider, replace)
	case errors.Is(err, providerid.ErrForeign):
		return "Another cloud provider, or the kubelet's --provider-id, gave it. To have yc-node manage this Node, turn that off, and then " + replace + "."
	case err != nil:
		return "It is malformed. Correct the kubelet's --provider-id, and then " + replace + "."
	}
	return "Check --node-name. If that is right, this VM took over the name of an older one: " + replace + "."
}
