package fakecloud

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	accesspb "github.com/yandex-cloud/go-genproto/yandex/cloud/access"
	computepb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1"
	kmspb "github.com/yandex-cloud/go-genproto/yandex/cloud/kms/v1"
)

// The roles on keys. Whether KeyUser may also read a key is not documented, so here it may not.
const (
	KeyUser    = "kms.keys.user"
	KeyAuditor = "kms.auditor"
)

// diskID names a VM's disks in order. The boot disk is number 0.
func (s Spec) diskID(number int) string { return fmt.Sprintf("epd%d%s", number, s.ID) }

// disksByID has the boot disk too, and the defaults filled in.
func (s Spec) disksByID() map[string]Disk {
	disks := map[string]Disk{}
	for i, disk := range append([]Disk{{Key: s.BootDiskKey}}, s.Disks...) {
		disks[s.diskID(i)] = Disk{Folder: cmp.Or(disk.Folder, s.Folder), Key: disk.Key, KeyFolder: cmp.Or(disk.KeyFolder, s.Folder)}
	}
	return disks
}

func (c *Cloud) disksByID() map[string]Disk {
	c.mu.Lock()
	defer c.mu.Unlock()
	disks := map[string]Disk{}
	for _, vm := range c.vms {
		if spec, exists := vm.snapshot(); exists {
			maps.Copy(disks, spec.disksByID())
		}
	}
	return disks
}

// authorizeKeys checks that the caller may use the key of each of a VM's disks. The real
// refusal's wording is not known, so this one does not name the key.
func (c *Cloud) authorizeKeys(ctx context.Context, spec Spec) error {
	for _, disk := range spec.disksByID() {
		if disk.Key == "" {
			continue
		}
		if err := c.iam.authorizeOn(ctx, disk.Key, disk.KeyFolder, KeyUser); err != nil {
			return err
		}
	}
	return nil
}

func (d Disk) message(id string) *computepb.Disk {
	disk := &computepb.Disk{Id: id, FolderId: d.Folder}
	if d.Key != "" {
		disk.KmsKey = &computepb.KMSKey{KeyId: d.Key}
	}
	return disk
}

type diskService struct {
	computepb.UnimplementedDiskServiceServer
	cloud *Cloud
}

func (s diskService) List(ctx context.Context, request *computepb.ListDisksRequest) (*computepb.ListDisksResponse, error) {
	return answer(ctx, s.cloud, func() (*computepb.ListDisksResponse, error) {
		if err := s.cloud.iam.authorize(ctx, request.GetFolderId(), auditor); err != nil {
			return nil, err
		}
		disks := s.cloud.disksByID()
		var found []*computepb.Disk
		for _, id := range slices.Sorted(maps.Keys(disks)) {
			if disks[id].Folder == request.GetFolderId() {
				found = append(found, disks[id].message(id))
			}
		}
		listed, next := page(s.cloud, found, request.GetPageSize(), request.GetPageToken())
		return &computepb.ListDisksResponse{Disks: listed, NextPageToken: next}, nil
	})
}

func (s diskService) Get(ctx context.Context, request *computepb.GetDiskRequest) (*computepb.Disk, error) {
	return answer(ctx, s.cloud, func() (*computepb.Disk, error) {
		disk, exists := s.cloud.disksByID()[request.GetDiskId()]
		if !exists {
			return nil, errNotFound
		}
		return disk.message(request.GetDiskId()), s.cloud.iam.authorize(ctx, disk.Folder, auditor)
	})
}

// keyService has the keys that some disk is encrypted with.
type keyService struct {
	kmspb.UnimplementedSymmetricKeyServiceServer
	cloud *Cloud
}

func (s keyService) folderOf(key string) (string, error) {
	for _, disk := range s.cloud.disksByID() {
		if key != "" && disk.Key == key {
			return disk.KeyFolder, nil
		}
	}
	return "", errNotFound
}

func (s keyService) Get(ctx context.Context, request *kmspb.GetSymmetricKeyRequest) (*kmspb.SymmetricKey, error) {
	return answer(ctx, s.cloud, func() (*kmspb.SymmetricKey, error) {
		folder, err := s.folderOf(request.GetKeyId())
		if err != nil {
			return nil, err
		}
		return &kmspb.SymmetricKey{Id: request.GetKeyId(), FolderId: folder}, s.cloud.iam.authorizeOn(ctx, request.GetKeyId(), folder, KeyAuditor)
	})
}

func (s keyService) ListAccessBindings(ctx context.Context, request *accesspb.ListAccessBindingsRequest) (*accesspb.ListAccessBindingsResponse, error) {
	folder, err := s.folderOf(request.GetResourceId())
	if err != nil {
		return nil, err
	}
	return s.cloud.listBindings(ctx, request, folder, KeyAuditor)
}
