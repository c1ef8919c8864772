package host

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/coreos/go-systemd/v22/dbus"

	"github.com/yc-node/yc-node/agent/internal/plan"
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

func (f *unitFollower) read(ctx context.Context, units []string) (states map[string]plan.UnitState, err error) {
	var lifetime context.Context
	if f.bus == nil {
		lifetime, f.hangUp = context.WithCancel(context.WithoutCancel(ctx))
	}
	// Hanging up ends any call, the handshake included.
	deadline := time.AfterFunc(busTimeout, f.hangUp)
	if f.bus == nil {
		f.bus, err = dbus.NewSystemConnectionContext(lifetime)
	}
	if err == nil {
		states, err = f.states(ctx, units)
	}
	if !deadline.Stop() {
		states, err = nil, errors.New("no reply within "+busTimeout.String())
	}
	if err != nil {
		f.stop()
	}
	if f.poll == nil {
		f.poll = time.AfterFunc(pollEvery, f.wake)
	}
	f.poll.Reset(pollEvery)
	return states, err
}

func (f *unitFollower) states(ctx context.Context, units []string) (map[string]plan.UnitState, error) {
	states := map[string]plan.UnitState{}
	for _, unit := range units {
		active, err := f.bus.GetUnitPropertyContext(ctx, unit, "ActiveState")
		if err != nil {
			return nil, fmt.Errorf("reading the state of %s: %w", unit, err)
		}
		switch active.Value.Value() {
		case "active", "reloading", "refreshing": // As `systemctl is-active` has it.
			states[unit] = plan.UnitActive
		default:
			// systemd calls any well-formed name inactive. This only improves a message.
			if load, err := f.bus.GetUnitPropertyContext(ctx, unit, "LoadState"); err == nil && load.Value.Value() == "not-found" {
				states[unit] = plan.UnitNotFound
			}
		}
	}
	return states, nil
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
