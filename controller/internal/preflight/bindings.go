package preflight

import (
	"context"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/doctor"
)

// CheckRoles says of each role whether the account has it.
func CheckRoles(ctx context.Context, report *doctor.Report, api *cloud.Cloud, account Account, needs []Need) {
	folders := map[string]inherited{}
	for _, need := range merge(needs) {
		facts := roleFacts{Need: need, account: account}
		if need.unknown == nil {
			if _, isRead := folders[need.folder]; !isRead {
				folders[need.folder] = readInherited(ctx, api, need.folder)
			}
			facts.inherited = folders[need.folder]
			facts.own = readOwn(ctx, api, facts)
		}
		facts.judge(report)
	}
}

func readAccess(ctx context.Context, api *cloud.Cloud, on cloud.Scope) access {
	bindings, err := api.Bindings(ctx, on)
	return access{on, bindings, err}
}

func readInherited(ctx context.Context, api *cloud.Cloud, folder string) inherited {
	read := inherited{onFolder: readAccess(ctx, api, cloud.Scope{Kind: cloud.FolderScope, ID: folder})}
	cloudID, err := api.CloudOfFolder(ctx, folder)
	if err != nil {
		read.onCloud.err = err
		return read
	}
	read.onCloud = readAccess(ctx, api, cloud.Scope{Kind: cloud.CloudScope, ID: cloudID})
	return read
}

// readOwn stops at the first resource that does not give the role itself, so that a large
// cluster costs one read unless its roles really are given VM by VM.
func readOwn(ctx context.Context, api *cloud.Cloud, facts roleFacts) (own []access) {
	if facts.inheritedGrant() != "" {
		return nil
	}
	for _, resource := range facts.resources {
		read := readAccess(ctx, api, resource)
		own = append(own, read)
		if facts.grant(read) == "" {
			break
		}
	}
	return own
}
