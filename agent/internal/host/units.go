package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"
)

const (
	// pollEvery applies only while a gate waits. Polling needs no Subscribe call,
	// which would make systemd broadcast every change of every unit.
	pollEvery  = 500 * time.Millisecond
	busTimeout = 2 * time.Second
)

// unitFollower reads systemd units' states over the system bus.
type unitFollower struct {
	wake   func()
	poll   *time.Timer
	bus    *dbus.Conn
	hangUp context.CancelFunc
}

func (f *unitFollower) read(ctx context.Context, units []string) (map[string]bool, error) {
	active, err := f.ask(ctx, units)
	if err != nil {
		f.stop()
	}
	if f.poll == nil {
		f.poll = time.AfterFunc(pollEvery, f.wake)
	}
	f.poll.Reset(pollEvery)
	return active, err
}

func (f *unitFollower) ask(ctx context.Context, units []string) (map[string]bool, error) {
	var lifetime context.Context
	if f.bus == nil {
		lifetime, f.hangUp = context.WithCancel(context.WithoutCancel(ctx))
	}
	// Hanging up ends any call, the handshake included.
	deadline := time.AfterFunc(busTimeout, f.hangUp)
	active, err := f.states(ctx, lifetime, units)
	if !deadline.Stop() {
		return nil, errors.New("no reply within " + busTimeout.String())
	}
	return active, err
}

func (f *unitFollower) states(ctx, lifetime context.Context, units []string) (active map[string]bool, err error) {
	if f.bus == nil {
		if f.bus, err = dbus.NewSystemConnectionContext(lifetime); err != nil {
			return nil, fmt.Errorf("connecting to the system bus: %w", err)
		}
	}
	active = map[string]bool{}
	for _, unit := range units {
		state, err := f.bus.GetUnitPropertyContext(ctx, unit, "ActiveState")
		if err != nil {
			return nil, fmt.Errorf("reading the state of %s: %w", unit, err)
		}
		// As `systemctl is-active` has it.
		value := state.Value.Value()
		active[unit] = value == "active" || value == "reloading" || value == "refreshing"
	}
	return active, nil
}

func (f *unitFollower) stop() {
	if f.poll != nil {
		f.poll.Stop()
	}
	if f.bus != nil {
		f.bus.Close()
		f.bus = nil
	}
	if f.hangUp != nil {
		f.hangUp()
	}
}
