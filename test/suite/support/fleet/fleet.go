// Package fleet gives the pruner's suites their cast: Nodes on VMs that run,
// stop and vanish, and a pruner with short waits.
//
// Nothing here depends on the machine's speed. No kubelet has a ticker that a
// stall could silence, and every measured time is a lower bound.
package fleet

import (
	"context"
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

// OtherFolder is one that the pruner lists only when told to.
const OtherFolder = "b1g0example0000other"

// Suite is a support.Suite for specs about the pruner.
type Suite struct{ *support.Suite }

// NewSuite declares the suite.
func NewSuite() Suite { return Suite{support.NewSuite(harness.Options{})} }

// Machine is a VM and the kubelet of its Node.
type Machine = support.Machine

// A Trait is how a Node differs from a Ready one that needs no write.
type Trait func(*harness.KubeletOptions)

// NotReady is a Node whose kubelet has long been silent.
func NotReady(o *harness.KubeletOptions) { o.NotReady = true }

// NoLease is a Node without a Lease.
func NoLease(o *harness.KubeletOptions) { o.NoLease = true }

// NoFolder is a Node that does not record its folder.
func NoFolder(o *harness.KubeletOptions) { delete(o.Annotations, harness.FolderAnnotation) }

// Protected is a Node that the operator wants kept.
func Protected(o *harness.KubeletOptions) { o.Annotations["yc-node/protect"] = "" }

// Uninitialized is a Node that still has the kubelet's taint.
func Uninitialized(o *harness.KubeletOptions) { o.Untainted = false }

// Unlabeled is a Node that lacks the labels which the pruner adds.
func Unlabeled(o *harness.KubeletOptions) {
	for _, key := range []string{corev1.LabelInstanceTypeStable, corev1.LabelInstanceType, harness.PreemptibleLabel} {
		delete(o.Labels, key)
	}
}

// OlderID is a Node whose providerID names its VM, and lacks the VM's ID.
func OlderID(o *harness.KubeletOptions) {
	o.ProviderID = "yandex://" + fakecloud.DefaultFolder + "/" + fakecloud.DefaultZone + "/" + o.Name
}

// ProviderID is a Node with this providerID.
func ProviderID(id string) Trait { return func(o *harness.KubeletOptions) { o.ProviderID = id } }

// Annotated is a Node with this annotation.
func Annotated(key, value string) Trait {
	return func(o *harness.KubeletOptions) { o.Annotations[key] = value }
}

// Tainted is a Node with these taints.
func Tainted(taints ...corev1.Taint) Trait {
	return func(o *harness.KubeletOptions) { o.Taints = taints }
}

// NodeOn describes a VM's Node. Its kubelet writes its Lease once; see KeepAlive.
func NodeOn(vm *fakecloud.VM, traits ...Trait) harness.KubeletOptions {
	options := harness.CompleteOn(vm)
	for _, trait := range traits {
		trait(&options)
	}
	return options
}

// AddNodeOn registers a Node on a VM.
func (s Suite) AddNodeOn(vm *fakecloud.VM, traits ...Trait) Machine {
	GinkgoHelper()
	return Machine{VM: vm, Kubelet: s.StartKubelet(NodeOn(vm, traits...))}
}

// AddNode creates a running VM in the default folder, and its Node.
func (s Suite) AddNode(name string, traits ...Trait) Machine {
	GinkgoHelper()
	return s.AddNodeOn(s.AddVM(name), traits...)
}

// AddNodeIn is AddNode in a folder that the pruner's account may read.
func (s Suite) AddNodeIn(folder, name string, traits ...Trait) Machine {
	GinkgoHelper()
	s.Cloud.Grant(fakecloud.DefaultAccount, folder)
	return s.AddNodeOn(s.Cloud.AddVM(fakecloud.Spec{Name: name, Folder: folder}), traits...)
}

// AddNodes adds Nodes named prefix-1, prefix-2 and so on.
func (s Suite) AddNodes(prefix string, count int, traits ...Trait) []Machine {
	GinkgoHelper()
	machines := make([]Machine, count)
	for i := range machines {
		machines[i] = s.AddNode(fmt.Sprintf("%s-%d", prefix, i+1), traits...)
	}
	return machines
}

// AddOrphan adds a NotReady Node whose VM has been deleted.
func (s Suite) AddOrphan(name string, traits ...Trait) Machine {
	GinkgoHelper()
	machine := s.AddNode(name, slices.Concat([]Trait{NotReady}, traits)...)
	machine.Delete()
	return machine
}

// AddOrphans adds orphans named orphan-1, orphan-2 and so on.
func (s Suite) AddOrphans(count int) {
	GinkgoHelper()
	for _, machine := range s.AddNodes("orphan", count, NotReady) {
		machine.Delete()
	}
}

// KeepAlive renews kubelets' Leases at each call to the cloud, and so between
// any two reads by the pruner. It replaces the cloud's hooks.
func (s Suite) KeepAlive(kubelets ...*harness.Kubelet) {
	s.Cloud.SetHooks(fakecloud.Hooks{Before: func(ctx context.Context, _ fakecloud.Call) error {
		for _, kubelet := range kubelets {
			if err := kubelet.Renew(ctx); err != nil {
				return err
			}
		}
		return nil
	}})
}
