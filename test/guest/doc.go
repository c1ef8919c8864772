// Package guest runs the fake cloud's VMs as QEMU guests, with a real systemd,
// kubelet, containerd and kube-proxy.
//
// The guests, the control plane and the cloud share a network namespace with no
// way out. Nothing of a guest ever runs on the host: a command reaches it only
// through a socket that ends in the guest.
package guest
