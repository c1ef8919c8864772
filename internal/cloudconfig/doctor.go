package cloudconfig

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/yc-node/yc-node/internal/doctor"
	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// Diagnose checks the credential, the folders and the right to read VMs. It returns
// the folders' listings, or nil unless all of them arrived.
func (c Config) Diagnose(ctx context.Context, report *doctor.Report) []listing.Folder {
	cloud := inventory.New(c.Options)
	defer cloud.Close()
	signedIn := c.diagnoseCredential(ctx, report, cloud)
	folderIDs, err := c.Folders(ctx)
	if err != nil {
		report.Fail("folder", err.Error(), "Pass --folder-id, or set YANDEX_CLOUD_FOLDER_ID.")
	} else {
		report.Pass("folder", strings.Join(folderIDs, ", "))
	}
	if err != nil || !signedIn {
		report.Skip("credentials and a folder", "role")
		return nil
	}

	var folders []listing.Folder
	for _, id := range folderIDs {
		vms, err := listAndLookUp(ctx, cloud, id)
		if err != nil {
			Fail(report, "role", fmt.Errorf("folder %s: %w", id, err), "Give the account the role compute.auditor on the folder.")
			continue
		}
		report.Pass("role", fmt.Sprintf("reads the %d VMs of folder %s", len(vms), id))
		folders = append(folders, listing.Folder{ID: id, VMs: vms})
	}
	if len(folders) < len(folderIDs) {
		return nil
	}
	return folders
}

func (c Config) diagnoseCredential(ctx context.Context, report *doctor.Report, cloud *inventory.Client) (signedIn bool) {
	credential, err := c.Credentials.Check()
	if err == nil {
		err = cloud.SignIn(ctx)
	}
	advice := c.credentialAdvice(credential)
	if err != nil {
		Fail(report, "credentials", err, "Replace the credential.")
	}
	// A Secret that was passed over is the likely cause of a failure, so it is named then too.
	if advice != "" && (err == nil || credential.Kind == inventory.VMServiceAccount) {
		report.Warn("credentials", "uses "+credential.String(), advice)
	} else if err == nil {
		report.Pass("credentials", "uses "+credential.String())
	}
	return err == nil
}

func listAndLookUp(ctx context.Context, cloud *inventory.Client, folder string) ([]inventory.VM, error) {
	vms, err := cloud.List(ctx, folder)
	if err != nil || len(vms) == 0 {
		return vms, err
	}
	_, err = cloud.Get(ctx, vms[0].ID)
	if errors.Is(err, inventory.ErrNotFound) {
		return nil, fmt.Errorf("a lookup does not find the listed VM %s", vms[0].ID)
	}
	return vms, err
}

// Fail adds a failed check. It prefers the fix that a cloud's error brings with it.
func Fail(report *doctor.Report, name string, err error, fix string) {
	if explained, ok := errors.AsType[*inventory.Error](err); ok {
		fix = explained.Fix
	}
	report.Fail(name, strings.TrimSuffix(err.Error(), " "+fix), fix)
}

// DiagnoseListings says whether each folder's listing is trusted.
func DiagnoseListings(report *doctor.Report, folders []listing.Folder, listings *listing.Listings) {
	for _, folder := range folders {
		if problem := listings.Problem(folder.ID); problem != nil {
			report.Fail("listing", string(problem.Reason), problem.Message)
		} else {
			report.Pass("listing", "the listing of folder "+folder.ID+" is trusted")
		}
	}
	if unlisted := listings.Unlisted(); len(unlisted) > 0 {
		report.Warn("listing", "some Nodes are in folders that are not listed: "+strings.Join(unlisted, ","), "To cover those too, add their folders to --folder-id.")
	}
}
