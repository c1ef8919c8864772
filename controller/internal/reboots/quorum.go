package reboots

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/kubectl/pkg/util/podutils"

	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// gatherFor is how long the control plane waits after the newest request. One
// `kubectl annotate` reaches the Nodes in order of name, which often puts it first.
const gatherFor = 5 * time.Second

// longestSilence allows for one renewal that is missed.
const longestSilence = 2*renewalPeriod + renewalPeriod/2

const sizeSetting = "--control-plane-size (the chart's controller.reboots.controlPlaneSize)"

// isControlPlane goes by the record too, since kubeadm does not label a Node again that has registered anew.
func (f *facts) isControlPlane(node *corev1.Node) bool {
	return noderole.IsControlPlane(node) || slices.Contains(f.stored.ControlPlane, node.Name)
}

func (f *facts) controlPlane() (nodes []*corev1.Node) {
	for _, node := range f.Nodes {
		if f.isControlPlane(node) {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// members returns the control plane's names. One whose Node has vanished still has its vote in
// etcd, so it stays until a new Node takes its place, or the operator gives the size.
func (f *facts) members(recorded []string) []string {
	var members []string
	added := 0
	nodes := f.controlPlane()
	withRole := slices.DeleteFunc(slices.Clone(nodes), func(node *corev1.Node) bool { return !noderole.IsControlPlane(node) })
	if f.ControlPlaneSize > 0 && len(withRole) >= f.ControlPlaneSize {
		nodes = withRole // The operator says that those with no role are workers now.
	}
	for _, node := range nodes {
		members = append(members, node.Name)
		if !slices.Contains(recorded, node.Name) {
			added++
		}
	}
	if f.ControlPlaneSize == 0 {
		vanished := slices.DeleteFunc(slices.Clone(recorded), func(name string) bool { return slices.Contains(members, name) })
		members = append(members, vanished[min(added, len(vanished)):]...)
	}
	slices.Sort(members)
	return members[:min(len(members), maxListed)]
}

// noRoomInControlPlane is the part of rule 2 that needs no reading.
func (t turn) noRoomInControlPlane(l *load) (control.Row, bool) {
	row := t.waitsFor("the workers: a control-plane Node goes after them, and alone")
	row.NextLook = t.newestRequestAt.Add(gatherFor)
	return row, l.workersCanGo || l.planned > 0 || row.NextLook.After(t.Now)
}

func (f *facts) missingMembers() string {
	present := len(f.controlPlane())
	vanished := slices.DeleteFunc(slices.Clone(f.record.ControlPlane), func(name string) bool { return f.Node(name) != nil })
	switch {
	case present < f.ControlPlaneSize:
		return fmt.Sprintf("the control plane to be whole: it has %d of the %d Nodes of %s", present, f.ControlPlaneSize, sizeSetting)
	case f.ControlPlaneSize == 0 && len(vanished) > 0:
		return fmt.Sprintf("the control-plane Node %s, which has vanished, to be replaced. If it has left etcd for good, set %s to %d", control.Some(vanished), sizeSetting, present)
	case f.ControlPlaneSize == 0 && present == 2:
		return "a third control-plane Node, since etcd stops while one of two members is down. If that is fine, or etcd is elsewhere, set " + sizeSetting + " to 2"
	}
	return ""
}

// quorumProblem is rule 2. It is checked before the drain, and again just before the restart.
func (t turn) quorumProblem() string {
	if !t.isControlPlane(t.node) {
		return ""
	}
	problem := t.missingMembers()
	for _, other := range t.controlPlane() {
		if other.Name != t.node.Name {
			problem = cmp.Or(problem, t.memberProblem(other))
		}
	}
	return problem
}

func runsEtcd(node *corev1.Node, pods []*corev1.Pod) bool {
	return slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return cluster.IsStatic(pod) && pod.Name == "etcd-"+node.Name })
}

// hasEtcdRole is for RKE2, where only some Nodes of the control plane may run etcd.
func hasEtcdRole(node *corev1.Node) bool {
	_, has := node.Labels["node-role.kubernetes.io/etcd"]
	return has
}

func (t turn) memberProblem(other *corev1.Node) string {
	member, wasRead := t.otherMembers[other.UID]
	name := "the control-plane Node " + other.Name
	switch {
	case !wasRead || !fleet.IsReady(other):
		return name + " to be Ready"
	case member.status != "" && member.status != inventory.Running:
		// A Node stays Ready for most of a minute after its VM has gone, or has hung.
		return fmt.Sprintf("the VM of %s to run: it is %s", name, member.status)
	case !member.renewedAt.IsZero() && t.Now.Sub(member.renewedAt) > longestSilence:
		return "the kubelet of " + name + " to renew its Lease. If it does, its clock is behind"
	case runsEtcd(t.node, t.pods) && !runsEtcd(other, member.pods) && hasEtcdRole(other) == hasEtcdRole(t.node):
		return name + " to have a static pod of etcd, as this one has"
	}
	for _, pod := range member.pods {
		if cluster.IsStatic(pod) && !podutils.IsPodReady(pod) {
			return fmt.Sprintf("the static pod %s, on %s, to be Ready", cluster.FullName(pod), name)
		}
	}
	// Just after a boot, its pods' status may still be that of the last one.
	if t.Now.Sub(t.nodes[other.UID].steadySince) < t.Settle {
		return name + " to stay Ready for --reboot-settle"
	}
	return ""
}
