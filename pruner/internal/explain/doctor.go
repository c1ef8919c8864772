package explain

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/cloudconfig"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pruner/internal/cluster"
	"github.com/yc-node/yc-node/pruner/internal/settings"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Doctor checks everything that the pruner needs.
func Doctor(ctx context.Context, s settings.Settings) *doctor.Report {
	report := &doctor.Report{}
	folders := s.Cloud.Diagnose(ctx, report)
	client := report.Cluster(ctx, s.Cluster, slices.Concat(
		doctor.Rights(kube.Right{Resource: "nodes"}, "get", "list", "watch", "patch", "delete"),
		doctor.Rights(kube.Right{Resource: "events", Namespace: metav1.NamespaceDefault}, "create"),
		doctor.Rights(kube.Right{Group: coordinationv1.GroupName, Resource: "leases", Namespace: corev1.NamespaceNodeLease}, "get"),
		doctor.Rights(kube.Right{Resource: "namespaces", Namespace: metav1.NamespaceSystem, Name: metav1.NamespaceSystem}, "get"),
		s.Election.Rights(),
	))
	if client == nil {
		report.Skip("the API server", "listing", "pause", "leader", "warnings")
		return report
	}
	view := cluster.New(client)
	loadErr := view.Load(ctx)
	switch {
	case folders == nil:
		report.Skip("the cloud", "listing")
	case loadErr != nil:
		report.Fail("listing", loadErr.Error(), "Give the pruner the right to list Nodes.")
	default:
		cloudconfig.DiagnoseListings(report, folders, verdict.JudgeListings(s.Rules, folders, view.Nodes()))
	}
	report.Pause(ctx, client, "deletions and out-of-service taints")
	s.Leader.Diagnose(report)
	return report
}
