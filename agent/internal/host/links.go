package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"syscall"

	"github.com/vishvananda/netlink"

	"github.com/yc-node/yc-node/agent/internal/plan"
)

// linkFollower reads interfaces and addresses, and subscribes to their changes.
type linkFollower struct {
	wake func()
	// subscription ends when we stop it, or when the kernel drops it.
	subscription context.Context //nolint:containedctx // It is the subscription's lifetime.
	cancel       context.CancelFunc
}

func (f *linkFollower) read() ([]plan.Link, error) {
	// Subscribing first leaves no moment in which a change goes unseen.
	if f.subscription == nil || f.subscription.Err() != nil {
		if err := f.subscribe(); err != nil {
			f.stop()
			return nil, fmt.Errorf("subscribing: %w", err)
		}
	}
	// A dump is interrupted by a change, and that change wakes us to read again.
	links, err := netlink.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("listing interfaces: %w", err)
	}
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, fmt.Errorf("listing addresses: %w", err)
	}
	byLink := map[int][]netip.Addr{}
	for _, address := range addresses {
		if ip, ok := netip.AddrFromSlice(address.IP); ok {
			byLink[address.LinkIndex] = append(byLink[address.LinkIndex], ip.Unmap())
		}
	}
	const up = syscall.IFF_UP | syscall.IFF_RUNNING
	result := make([]plan.Link, len(links))
	for i, link := range links {
		attrs := link.Attrs()
		result[i] = plan.Link{MAC: attrs.HardwareAddr.String(), Up: attrs.RawFlags&up == up, Addresses: byLink[attrs.Index]}
	}
	return result, nil
}

func (f *linkFollower) subscribe() error {
	f.subscription, f.cancel = context.WithCancel(context.Background())
	links, addresses := make(chan netlink.LinkUpdate), make(chan netlink.AddrUpdate)
	if err := netlink.LinkSubscribe(links, f.subscription.Done()); err != nil {
		return err
	}
	go relay(links, f.wake, f.cancel)
	if err := netlink.AddrSubscribe(addresses, f.subscription.Done()); err != nil {
		return err
	}
	go relay(addresses, f.wake, f.cancel)
	return nil
}

// relay wakes at each update, and at the end, when updates may have been lost.
func relay[Update netlink.LinkUpdate | netlink.AddrUpdate](updates <-chan Update, wake, ended func()) {
	for range updates {
		wake()
	}
	ended()
	wake()
}

func (f *linkFollower) stop() {
	if f.cancel != nil {
		f.cancel()
	}
}
