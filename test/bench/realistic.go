package main

import (
	"crypto/sha256"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
)

const imagesOnANode = 50 // the most that a kubelet reports

func realisticVM(serial int) fakecloud.Spec {
	return fakecloud.Spec{
		Name: fmt.Sprintf("production-general-worker-%05d", serial),
		Zone: "ru-central1-" + []string{"a", "b", "d"}[serial%3],
		Labels: map[string]string{
			"cluster": "production", "node-group": "general", "environment": "production", "team": "platform",
			"cost-center": "infrastructure", "managed-by": "terraform", "instance-group-id": "cl10example0000group", "role": "worker",
		},
		ServiceAccount: "aje0example00workers",
	}
}

// describeHost adds what a kubelet reports from its first moment.
func describeHost(node *corev1.Node) {
	maps.Copy(node.Labels, map[string]string{
		"beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/os": "linux", "example.com/node-group": "general",
	})
	resources := corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32863548Ki"),
		corev1.ResourcePods: resource.MustParse("110"), corev1.ResourceEphemeralStorage: resource.MustParse("98928488Ki"),
		"hugepages-1Gi": resource.MustParse("0"), "hugepages-2Mi": resource.MustParse("0"),
	}
	status, id := &node.Status, fmt.Sprintf("%.16x", sha256.Sum256([]byte(node.Name)))
	status.Capacity, status.Allocatable = resources, resources
	status.DaemonEndpoints.KubeletEndpoint.Port = 10250
	status.NodeInfo = corev1.NodeSystemInfo{
		MachineID: id, SystemUUID: id, BootID: id, KernelVersion: "6.8.0-79-generic", OSImage: "Ubuntu 24.04.3 LTS",
		ContainerRuntimeVersion: "containerd://2.1.4", KubeletVersion: "v1.34.3", OperatingSystem: "linux", Architecture: "amd64",
	}
	status.Conditions = append(status.Conditions,
		absent(corev1.NodeMemoryPressure, "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
		absent(corev1.NodeDiskPressure, "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
		absent(corev1.NodePIDPressure, "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
	)
}

// describeUse adds what pods, a CNI and a CSI driver leave on a Node.
func describeUse(node *corev1.Node) {
	node.Labels["node-role.kubernetes.io/worker"] = ""
	maps.Copy(node.Annotations, map[string]string{
		"node.alpha.kubernetes.io/ttl":           "0",
		"kubeadm.alpha.kubernetes.io/cri-socket": "unix:///var/run/containerd/containerd.sock",
		"csi.volume.kubernetes.io/nodeid":        fmt.Sprintf(`{"disk-csi-driver.mks.ycloud.io":%q}`, node.Spec.ProviderID),
	})
	node.Spec.PodCIDR, node.Spec.PodCIDRs = "10.244.0.0/24", []string{"10.244.0.0/24"}
	node.Status.Conditions = append(node.Status.Conditions, absent(corev1.NodeNetworkUnavailable, "CiliumIsUp", "Cilium is running on this node"))
	for i := range imagesOnANode {
		repository := fmt.Sprintf("registry.example.com/production/services/service-%02d", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names:     []string{fmt.Sprintf("%s@sha256:%x", repository, sha256.Sum256([]byte(repository))), repository + ":v1.24.3"},
			SizeBytes: int64(imagesOnANode-i) * 10_000_000,
		})
	}
}

func absent(kind corev1.NodeConditionType, reason, message string) corev1.NodeCondition {
	now := metav1.Now()
	return corev1.NodeCondition{
		Type: kind, Status: corev1.ConditionFalse, Reason: reason, Message: message, LastHeartbeatTime: now, LastTransitionTime: now,
	}
}
