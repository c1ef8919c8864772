package control

import (
	"cmp"
	"context"
	"slices"

	storagev1 "k8s.io/api/storage/v1"

	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/cloudconfig"
	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/kube"
)

// PodRights are what a controller needs to see a Node's pods and volumes leave.
func PodRights() []kube.Right {
	return slices.Concat(
		doctor.Rights(kube.Right{Resource: "pods"}, "list"),
		doctor.Rights(kube.Right{Resource: "persistentvolumeclaims"}, "get"),
		doctor.Rights(kube.Right{Group: storagev1.GroupName, Resource: "volumeattachments"}, "get", "list", "watch"),
	)
}

// CheckOperations is doctor's check, made once, for the controllers that start or restart VMs.
func (e *Env) CheckOperations(ctx context.Context, report *doctor.Report, view *fleet.View) {
	for _, node := range view.Nodes {
		vm, err := view.Tie(node)
		if err != nil || report.Has("operations") {
			continue
		}
		_, operationsErr := e.Cloud.PowerOperations(ctx, vm.ID)
		_, groupsErr := e.Cloud.GroupMembers(ctx, vm.FolderID)
		if err := cmp.Or(operationsErr, groupsErr); err != nil {
			cloudconfig.Fail(report, "operations", err, "Give the controller's account the role compute.operator on the folder.")
		} else {
			report.Pass("operations", "reads operations and instance groups")
		}
	}
}
