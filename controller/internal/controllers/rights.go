package controllers

import (
	"slices"

	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/settings"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/kube"
)

// Rights returns what the controllers that are on need of Kubernetes. The chart grants the same.
func Rights(s settings.Settings) []kube.Right {
	rights := slices.Concat(
		doctor.Rights(kube.Right{Resource: "nodes"}, "get", "list", "watch"),
		doctor.Rights(kube.Right{Resource: "events", Namespace: metav1.NamespaceDefault}, "create"),
		s.Election.Rights(),
	)
	add := func(on kube.Right, verbs ...string) { rights = append(rights, doctor.Rights(on, verbs...)...) }
	if s.Has(settings.Certificates) {
		requests := kube.Right{Group: certificatesv1.GroupName, Resource: "certificatesigningrequests"}
		add(requests, "list", "watch")
		requests.Subresource = "approval"
		add(requests, "update")
		add(kube.Right{Group: certificatesv1.GroupName, Resource: "signers", Name: certificatesv1.KubeletServingSignerName}, "approve")
	}
	if CanBePaused(s) {
		add(kube.Right{Resource: "namespaces", Namespace: metav1.NamespaceSystem, Name: metav1.NamespaceSystem}, "get")
	}
	if s.Has(settings.Preempted) || s.Has(settings.Reboots) {
		add(kube.Right{Resource: "pods"}, "list")
		add(kube.Right{Resource: "persistentvolumeclaims"}, "get")
		add(kube.Right{Resource: "persistentvolumes"}, "get")
	}
	if s.Has(settings.Reboots) {
		add(kube.Right{Resource: "nodes"}, "patch")
		add(kube.Right{Resource: "pods", Subresource: "eviction"}, "create")
		add(kube.Right{Group: coordinationv1.GroupName, Resource: "leases", Namespace: corev1.NamespaceNodeLease}, "get")
		add(kube.Right{Resource: "configmaps", Namespace: s.Election.Namespace}, "create")
		add(kube.Right{Resource: "configmaps", Namespace: s.Election.Namespace, Name: cluster.RecordName}, "get", "update")
	}
	if s.Has(settings.Reboots) && s.Reboots.ProtectedNamespaces != nil {
		add(kube.Right{Resource: "pods"}, "delete")
		add(kube.Right{Resource: "namespaces"}, "get")
	}
	if s.Has(settings.Routes) {
		add(kube.Right{Resource: "nodes", Subresource: "status"}, "patch")
	}
	if s.Has(settings.Balancers) {
		add(kube.Right{Resource: "services"}, "list", "watch")
		add(kube.Right{Resource: "services", Subresource: "status"}, "patch")
		add(kube.Right{Resource: "events"}, "create")
	}
	return rights
}

// CanBePaused reports whether any controller that is on heeds the pause annotation.
func CanBePaused(s settings.Settings) bool {
	return s.Has(settings.Preempted) || s.Has(settings.Reboots) || s.Has(settings.Balancers)
}
