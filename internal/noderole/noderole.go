// Package noderole tells a control-plane Node from a worker, since deleting or
// restarting one can cost the cluster a member of etcd.
package noderole

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// IsControlPlane goes by the labels and taints of kubeadm, k3s and RKE2. A new
// Node has the taint before it gets the label.
func IsControlPlane(node *corev1.Node) bool {
	for _, role := range []string{"control-plane", "controlplane", "master", "etcd"} {
		key := "node-role.kubernetes.io/" + role
		_, labeled := node.Labels[key]
		if labeled || slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key }) {
			return true
		}
	}
	return false
}

// HowToReplace says how to have a Node register anew, as the end of a sentence.
func HowToReplace(name string, controlPlane bool) string {
	if controlPlane {
		return "replace the machine by your distribution's steps for the control plane, " +
			"and do not just delete the Node: on k3s and RKE2 that also removes its etcd member"
	}
	return fmt.Sprintf("run `kubectl delete node %s` and restart the kubelet", name)
}
