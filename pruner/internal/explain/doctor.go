package explain

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pruner/internal/cluster"
	"github.com/yc-node/yc-node/pruner/internal/leader"
	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

// Doctor checks everything that the pruner needs.
func (p Pruner) Doctor(ctx context.Context) *doctor.Report {
	report := &doctor.Report{}
	listings := p.checkCloud(ctx, report)
	client := report.Cluster(ctx, p.Cluster, p.rights())
	if client == nil {
		report.Skip("the API server", "listing", "pause", "leader")
		return report
	}
	view := cluster.New(client)
	if listings == nil {
		report.Skip("the cloud", "listing")
	} else if err := view.Load(ctx); err != nil {
		report.Fail("listing", err.Error(), "Give the pruner the right to list Nodes.")
	} else {
		checkListings(report, listings, verdict.NewSurvey(p.Rules, listings, view.Nodes()))
	}
	switch paused, err := view.Paused(ctx); {
	case err != nil:
		report.Fail("pause", err.Error(), "Give the pruner the right to get the namespace kube-system. Until then it deletes nothing.")
	case paused:
		report.Warn("pause", "deletions and out-of-service taints are paused", "kubectl annotate namespace kube-system "+keys.AnnotationPause+"-")
	default:
		report.Pass("pause", "not paused")
	}
	p.checkLeader(ctx, report, client)
	return report
}

// checkCloud returns the folders' listings, or nil unless all of them arrived.
func (p Pruner) checkCloud(ctx context.Context, report *doctor.Report) []verdict.Listing {
	credential, credentialErr := p.Cloud.Credentials.Check()
	cloud := inventory.New(p.Cloud)
	defer cloud.Close()
	if credentialErr == nil {
		credentialErr = cloud.SignIn(ctx)
	}
	switch {
	case credentialErr != nil:
		fail(report, "credentials", credentialErr, "Replace the credential.")
	case credential.Kind == inventory.OAuthToken || credential.Kind == inventory.IAMToken:
		report.Warn("credentials", "uses "+credential.String(), "For the daemon, use a service account: OAuth tokens are deprecated, and IAM tokens expire.")
	default:
		report.Pass("credentials", "uses "+credential.String())
	}
	folders, err := p.Folders(ctx)
	if err != nil {
		report.Fail("folder", err.Error(), "Pass --folder-id, or set YANDEX_CLOUD_FOLDER_ID.")
	} else {
		report.Pass("folder", strings.Join(folders, ", "))
	}
	if err != nil || credentialErr != nil {
		report.Skip("credentials and a folder", "role")
		return nil
	}
	var listings []verdict.Listing
	for _, folder := range folders {
		vms, err := cloud.List(ctx, folder)
		if err == nil && len(vms) > 0 {
			if _, err = cloud.Get(ctx, vms[0].ID); errors.Is(err, inventory.ErrNotFound) {
				err = fmt.Errorf("a lookup does not find the listed VM %s", vms[0].ID)
			}
		}
		if err != nil {
			fail(report, "role", fmt.Errorf("folder %s: %w", folder, err), "Give the pruner's account the role compute.auditor on the folder.")
			continue
		}
		report.Pass("role", fmt.Sprintf("reads the %d VMs of folder %s", len(vms), folder))
		listings = append(listings, verdict.Listing{Folder: folder, VMs: vms})
	}
	if len(listings) < len(folders) {
		return nil
	}
	return listings
}

// fail prefers the fix that an error brings with it.
func fail(report *doctor.Report, name string, err error, fix string) {
	if explained, ok := errors.AsType[*inventory.Error](err); ok {
		fix = explained.Fix
	}
	report.Fail(name, strings.TrimSuffix(err.Error(), " "+fix), fix)
}

func checkListings(report *doctor.Report, listings []verdict.Listing, survey *verdict.Survey) {
	for _, listing := range listings {
		if doubt := survey.Doubt(listing.Folder); doubt != nil {
			report.Fail("listing", string(doubt.Reason), doubt.Message)
		} else {
			report.Pass("listing", "the listing of folder "+listing.Folder+" is believable")
		}
	}
	if unlisted := survey.Unlisted(); len(unlisted) > 0 {
		report.Warn("listing", "some Nodes are in folders that are not listed: "+strings.Join(unlisted, ","), "To prune those too, add their folders to --folder-id.")
	}
}

func (p Pruner) rights() []kube.Right {
	rights := slices.Concat(
		doctor.Rights(kube.Right{Resource: "nodes"}, "get", "list", "watch", "patch", "delete"),
		doctor.Rights(kube.Right{Resource: "events", Namespace: metav1.NamespaceDefault}, "create"),
		doctor.Rights(kube.Right{Group: coordinationv1.GroupName, Resource: "leases", Namespace: corev1.NamespaceNodeLease}, "get"),
		doctor.Rights(kube.Right{Resource: "namespaces", Namespace: metav1.NamespaceSystem, Name: metav1.NamespaceSystem}, "get"),
	)
	if p.LeaseNamespace == "" {
		return rights
	}
	leases := kube.Right{Group: coordinationv1.GroupName, Resource: "leases", Namespace: p.LeaseNamespace}
	rights = append(rights, doctor.Rights(leases, "create")...)
	leases.Name = leader.LeaseName
	return append(rights, doctor.Rights(leases, "get", "update")...)
}

func (p Pruner) checkLeader(ctx context.Context, report *doctor.Report, client *kube.Client) {
	if p.LeaseNamespace == "" {
		report.Pass("leader", "leader election is off")
		return
	}
	const fix = "Start a pruner. If one runs in another namespace, pass that as --lease-namespace."
	name := p.LeaseNamespace + "/" + leader.LeaseName
	lease, err := client.Lease(ctx, p.LeaseNamespace, leader.LeaseName)
	if err != nil && !kube.IsGone(err) {
		report.Fail("leader", err.Error(), "Give the pruner the right to get the Lease "+name+".")
		return
	}
	if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") == "" {
		report.Warn("leader", "nobody holds the Lease "+name, fix)
		return
	}
	age := time.Since(ptr.Deref(lease.Spec.RenewTime, metav1.MicroTime{}).Time)
	detail := fmt.Sprintf("%s holds the Lease %s, renewed %s ago", *lease.Spec.HolderIdentity, name, age.Round(time.Second))
	if age > time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0))*time.Second {
		report.Warn("leader", detail+", so it has expired", fix)
	} else {
		report.Pass("leader", detail)
	}
}
