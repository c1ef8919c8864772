package fakecloud

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	grouppb "github.com/yandex-cloud/go-genproto/yandex/cloud/compute/v1/instancegroup"
	"google.golang.org/protobuf/proto"
)

// This file turns a group's template into VMs, and says what a change of it costs them.

// needsRestart is true for a change that keeps the VM's ID.
func needsRestart(was, now *grouppb.InstanceTemplate) bool {
	return was.GetPlatformId() != now.GetPlatformId() ||
		!proto.Equal(was.GetResourcesSpec(), now.GetResourcesSpec()) ||
		!proto.Equal(was.GetBootDiskSpec(), now.GetBootDiskSpec()) ||
		!maps.Equal(was.GetMetadata(), now.GetMetadata())
}

func needsNewVM(was, now *grouppb.InstanceTemplate) bool {
	isSameNIC := func(a, b *grouppb.NetworkInterfaceSpec) bool {
		return a.GetNetworkId() == b.GetNetworkId() && slices.Equal(a.GetSubnetIds(), b.GetSubnetIds())
	}
	isSameDisk := func(a, b *grouppb.AttachedDiskSpec) bool { return proto.Equal(a, b) }
	return was.GetSchedulingPolicy().GetPreemptible() != now.GetSchedulingPolicy().GetPreemptible() ||
		!slices.EqualFunc(was.GetNetworkInterfaceSpecs(), now.GetNetworkInterfaceSpecs(), isSameNIC) ||
		!slices.EqualFunc(was.GetSecondaryDiskSpecs(), now.GetSecondaryDiskSpecs(), isSameDisk)
}

// specOf returns the VM that the present template gives a member. Members take the zones in turn.
func (g *Group) specOf(m *groupMember) Spec {
	template := g.settings.GetInstanceTemplate()
	zone := DefaultZone
	if zones := g.settings.GetAllocationPolicy().GetZones(); len(zones) > 0 {
		zone = zones[(m.index-1)%len(zones)].GetZoneId()
	}
	fill := strings.NewReplacer(
		"{instance_group.id}", g.id,
		"{instance.short_id}", m.id[len(m.id)-4:],
		"{instance.index}", strconv.Itoa(m.index),
		"{instance.zone_id}", zone,
	).Replace
	spec := Spec{
		Name: fill(cmp.Or(template.GetName(), "{instance_group.id}-{instance.short_id}")), Hostname: fill(template.GetHostname()),
		Folder: g.folder, Zone: zone, Platform: template.GetPlatformId(), Image: template.GetBootDiskSpec().GetDiskSpec().GetImageId(),
		Status: Provisioning, Preemptible: template.GetSchedulingPolicy().GetPreemptible(), ServiceAccount: template.GetServiceAccountId(),
		Labels: map[string]string{}, Attributes: map[string]string{}, Disks: make([]Disk, len(template.GetSecondaryDiskSpecs())),
	}
	maps.Copy(spec.Labels, template.GetLabels())
	for key, value := range template.GetMetadata() {
		spec.Attributes[key] = fill(value)
	}
	for _, nic := range template.GetNetworkInterfaceSpecs() {
		spec.NICs = append(spec.NICs, NIC{Subnet: g.cloud.subnetIn(zone, nic.GetSubnetIds()), SecurityGroups: nic.GetSecurityGroupIds()})
	}
	return spec
}

// subnetIn returns the one of some subnets that is in a zone, or "".
func (c *Cloud) subnetIn(zone string, ids []string) string {
	return locked(c, func(n *network) string {
		for _, id := range ids {
			if n.subnets[id].GetZoneId() == zone {
				return id
			}
		}
		return ""
	})
}

// applyLiveChanges gives a member's VM the template's labels and security groups.
func (g *Group) applyLiveChanges(m *groupMember) {
	if m.followed == g.updates {
		return
	}
	m.followed = g.updates
	wanted := g.specOf(m)
	m.vm.Update(func(s *Spec) {
		s.Labels = wanted.Labels
		for i := range min(len(s.NICs), len(wanted.NICs)) {
			s.NICs[i].SecurityGroups = wanted.NICs[i].SecurityGroups
		}
	})
}

// restartAs brings the VM back with another platform, image and metadata.
func (vm *VM) restartAs(wanted Spec) {
	if !isDown(vm) {
		vm.Stop()
	}
	vm.Update(func(s *Spec) {
		s.Platform = wanted.Platform
		s.Image = wanted.Image
		s.Attributes = wanted.withDefaults(0).Attributes
	})
	vm.Start()
}
