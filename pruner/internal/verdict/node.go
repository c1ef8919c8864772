// Package verdict is the pruner's decision: from a Node, the listings and the
// evidence gathered over time, what to do and by which rule. It does no I/O, and
// reads no clock.
package verdict

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Node is all that the pruner keeps of a Node. It is never changed once made.
type Node struct {
	Name            string
	UID             types.UID
	ResourceVersion string
	Created         time.Time

	listing.Identity
	// ProviderIDErr is why the providerID does not parse, or providerid.ErrForeign.
	ProviderIDErr error
	// Host is set only for a Node with no providerID.
	Host *Host

	Protected, Excluded, ControlPlane bool
	Terminating, Ready                bool
	// StatusPostedAt is when the kubelet last posted its status, by its own clock, in
	// seconds. It is 0 where the status is not the kubelet's.
	StatusPostedAt int64

	// Boot is nil for a Node with no boot taints.
	Boot *Boot

	Taints []corev1.Taint
	Labels CloudLabels
}

// Host is what a Node shows of its machine before an agent has run there.
type Host struct {
	Names     []string
	Addresses []netip.Addr
}

// NodeOf cuts a Node down to what decisions read.
func NodeOf(node *corev1.Node) *Node {
	n := &Node{
		Name:            node.Name,
		UID:             node.UID,
		ResourceVersion: node.ResourceVersion,
		Created:         node.CreationTimestamp.Time,
		ControlPlane:    noderole.IsControlPlane(node),
		Terminating:     node.DeletionTimestamp != nil,
		Boot:            bootOf(node),
		Taints:          node.Spec.Taints,
		Labels:          cloudLabelsOf(node),
	}
	_, n.Protected = node.Annotations[keys.AnnotationProtect]
	_, n.Excluded = node.Labels[keys.LabelExclude]
	n.Identity, n.ProviderIDErr = listing.IdentityOf(node)
	if node.Spec.ProviderID == "" {
		n.Host = hostOf(node)
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status != corev1.ConditionUnknown {
			n.Ready = condition.Status == corev1.ConditionTrue
			n.StatusPostedAt = condition.LastHeartbeatTime.Unix()
		}
	}
	return n
}

func hostOf(node *corev1.Node) *Host {
	texts := []string{node.Name, node.Labels[corev1.LabelHostname]}
	texts = append(texts, strings.Split(node.Annotations[keys.AnnotationNodeIP], ",")...)
	for _, address := range node.Status.Addresses {
		texts = append(texts, address.Address)
	}
	host := &Host{}
	for _, text := range texts {
		text = strings.ToLower(strings.TrimSpace(text))
		if address, err := netip.ParseAddr(text); err == nil {
			host.Addresses = append(host.Addresses, address.Unmap())
		} else if text != "" {
			// The guest may know itself under another domain than the cloud does.
			firstLabel, _, _ := strings.Cut(text, ".")
			host.Names = append(host.Names, text, firstLabel)
		}
	}
	return host
}

// FittingVM returns a VM, in any state, that may be this machine, or nil.
func (h *Host) FittingVM(listings *listing.Listings) *inventory.VM {
	for _, name := range h.Names {
		if vms := listings.FitName(name); len(vms) > 0 {
			return vms[0]
		}
	}
	for _, address := range h.Addresses {
		if vm := listings.WithAddress(address); vm != nil {
			return vm
		}
	}
	return nil
}

// JudgeListings judges a round of listings against the Nodes.
func JudgeListings(rules Rules, folders []listing.Folder, nodes []*Node) *listing.Listings {
	judged := make([]listing.Node, len(nodes))
	for i, node := range nodes {
		judged[i] = listing.Node{Identity: node.Identity, Ready: node.Ready}
	}
	return listing.New(folders, judged, rules.TrustEmptyFolder)
}

// Notice returns a notice about the Node.
func (n *Node) Notice(why reason.Reason, message string) reason.Notice {
	return reason.Notice{Reason: why, Message: message, About: reason.Node(n.Name, n.UID)}
}

func (n *Node) hasTaint(key string) bool {
	return slices.ContainsFunc(n.Taints, func(t corev1.Taint) bool { return t.Key == key })
}
