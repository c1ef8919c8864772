package host

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/yc-node/yc-node/internal/backoff"
)

const (
	logindName    = "org.freedesktop.login1"
	logindPath    = "/org/freedesktop/login1"
	logindManager = logindName + ".Manager"

	systemdName    = "org.freedesktop.systemd1"
	systemdPath    = "/org/freedesktop/systemd1"
	systemdManager = systemdName + ".Manager"

	// askAgainEvery applies during a shutdown, which a restart of logind calls off with no signal.
	askAgainEvery = 5 * time.Second
	// firstAnswerWithin is how long a bus that hangs counts as not yet asked.
	firstAnswerWithin = 30 * time.Second
)

// shutdownFollower listens on the system bus for logind to announce a shutdown. A
// container is stopped too late to learn it that way: by then the network is down.
type shutdownFollower struct {
	wake         func()
	shuttingDown atomic.Bool
	asked        atomic.Bool
	end          context.CancelFunc
	running      sync.WaitGroup
}

// read never waits for the bus, which the host may not have.
func (f *shutdownFollower) read() (shuttingDown, unasked bool) {
	if f.end == nil {
		var ctx context.Context
		ctx, f.end = context.WithCancel(context.Background())
		f.running.Go(func() { f.follow(ctx) })
	}
	// In this order, an answer that arrives meanwhile is not missed.
	unasked = !f.asked.Load()
	return f.shuttingDown.Load(), unasked
}

func (f *shutdownFollower) stop() {
	if f.end != nil {
		f.end()
		f.running.Wait()
		f.end = nil
	}
}

func (f *shutdownFollower) set(shuttingDown bool) {
	if f.shuttingDown.Swap(shuttingDown) != shuttingDown {
		f.wake()
	}
}

func (f *shutdownFollower) markAsked() {
	if !f.asked.Swap(true) {
		f.wake()
	}
}

// follow reports no failure, since the kubelet may tell of a shutdown too. doctor does.
func (f *shutdownFollower) follow(ctx context.Context) {
	retryDelay := backoff.Forever().DelayFunc()
	defer time.AfterFunc(firstAnswerWithin, f.markAsked).Stop()
	for {
		_ = f.listen(ctx)
		f.markAsked()
		select {
		case <-ctx.Done():
			return
		case <-time.After(retryDelay()):
		}
	}
}

// listen returns when the bus has gone.
func (f *shutdownFollower) listen(ctx context.Context) error {
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer bus.Close()
	signals := make(chan *dbus.Signal, 1)
	bus.Signal(signals)
	err = bus.AddMatchSignalContext(ctx, dbus.WithMatchSender(logindName), dbus.WithMatchInterface(logindManager), dbus.WithMatchMember("PrepareForShutdown"))
	if err != nil {
		return err
	}
	f.ask(ctx, bus, false)
	f.markAsked()
	for {
		var askAgain <-chan time.Time
		if f.shuttingDown.Load() {
			askAgain = time.After(askAgainEvery)
		}
		select {
		case <-askAgain:
			f.ask(ctx, bus, false)
		case signal, isOpen := <-signals:
			if !isOpen {
				return nil
			}
			f.ask(ctx, bus, len(signal.Body) == 1 && signal.Body[0] == true)
		}
	}
}

// ask checks an announcement, which any local user could have sent. It counts if
// no answer comes, since a quick shutdown stops the bus within moments.
func (f *shutdownFollower) ask(ctx context.Context, bus *dbus.Conn, isAnnounced bool) {
	shuttingDown, err := isShuttingDown(ctx, bus)
	if err == nil {
		f.set(shuttingDown)
	} else if isAnnounced && ctx.Err() == nil {
		f.set(true)
	}
}

func (f *shutdownFollower) askOnce(ctx context.Context) error {
	// The end of the context hangs up, which also ends the handshake.
	ctx, cancel := context.WithTimeout(ctx, busTimeout)
	defer cancel()
	bus, err := dbus.ConnectSystemBus(dbus.WithContext(ctx))
	if err != nil {
		return err
	}
	defer bus.Close()
	shuttingDown, err := isShuttingDown(ctx, bus)
	if err == nil {
		f.set(shuttingDown)
	}
	return err
}

// isShuttingDown asks logind first: it knows before systemd does, and it is less busy then.
func isShuttingDown(ctx context.Context, bus *dbus.Conn) (bool, error) {
	const get = "org.freedesktop.DBus.Properties.Get"
	var preparing bool
	logindErr := bus.Object(logindName, logindPath).CallWithContext(ctx, get, dbus.FlagNoAutoStart, logindManager, "PreparingForShutdown").Store(&preparing)
	if preparing {
		return true, nil
	}
	var state string
	if err := bus.Object(systemdName, systemdPath).CallWithContext(ctx, get, dbus.FlagNoAutoStart, systemdManager, "SystemState").Store(&state); err != nil {
		return false, errors.Join(logindErr, err)
	}
	return state == "stopping", nil
}
