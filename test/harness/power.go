package harness

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/test/fakecloud"
)

// FollowPower takes the kubelet down and up with its VM. At each boot it reports a
// new boot ID. Its Node and its pods turn NotReady at once, where real ones take 50 s.
func (k *Kubelet) FollowPower(vm *fakecloud.VM) {
	vm.OnPower(func(on bool) {
		ctx, cancel := context.WithTimeout(k.cluster.life, requestTimeout)
		defer cancel()
		// A Node that a test has deleted stays so, as with a real kubelet.
		if on {
			_ = k.Boot(ctx, fmt.Sprintf("boot-%d", vm.Boots()))
		} else {
			k.Stop()
			_ = k.SetReady(ctx, false)
			if k.options.RunsPods && !k.options.StalePods {
				_ = k.StopPods(ctx)
			}
		}
	})
}

// Boot reports the Node as Ready in a new boot, and resumes the heartbeats unless they are silent.
func (k *Kubelet) Boot(ctx context.Context, bootID string) error {
	err := k.cluster.UpdateNodeStatus(ctx, k.Name(), func(node *corev1.Node) {
		node.Status.NodeInfo.BootID = bootID
		setReady(node, true)
	})
	if err == nil && !k.options.Silent {
		k.Resume()
	}
	return err
}
