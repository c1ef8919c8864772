package features_test

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"sync"

	sdbus "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const busConfig = `<busconfig>
  <listen>%s</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow own="*"/>
    <allow send_destination="*"/>
    <allow receive_sender="*"/>
  </policy>
</busconfig>`

// systemBus is a private dbus-daemon, with a stand-in for systemd and logind.
type systemBus struct {
	address string
	daemon  *harness.Process
	systemd *dbus.Conn

	mu                sync.Mutex
	states            map[string]string // by the unit's name as an object path has it
	reads, stateReads int
	// stopping is systemd's word for a shutdown, and preparing logind's.
	stopping, preparing bool
}

func newSystemBus() *systemBus {
	GinkgoHelper()
	return &systemBus{address: "unix:path=" + filepath.Join(Must(suite.Cluster.TempDir()), "bus"), states: map[string]string{}}
}

func (b *systemBus) env() []string { return []string{"DBUS_SYSTEM_BUS_ADDRESS=" + b.address} }

// start serves the bus until stop, or until the spec ends.
func (b *systemBus) start() {
	GinkgoHelper()
	config := suite.WriteFile("bus.conf", fmt.Sprintf(busConfig, b.address))
	b.daemon = Must(suite.Cluster.StartProcess(nil, Must(harness.Tool("dbus-daemon")), "--nofork", "--print-address", "--config-file="+config))
	DeferCleanup(b.daemon.Kill)
	Eventually(b.daemon.Stdout).ShouldNot(BeEmpty(), b.daemon.Logs)

	b.systemd = Must(dbus.Connect(b.address))
	methods := map[string]any{"Get": b.property}
	Expect(b.systemd.ExportSubtreeMethodTable(methods, "/org/freedesktop/systemd1/unit", "org.freedesktop.DBus.Properties")).To(Succeed())
	for _, name := range []string{"systemd1", "login1"} {
		methods := map[string]any{"Get": b.managerProperty}
		Expect(b.systemd.ExportMethodTable(methods, dbus.ObjectPath("/org/freedesktop/"+name), "org.freedesktop.DBus.Properties")).To(Succeed())
		Expect(b.systemd.RequestName("org.freedesktop."+name, dbus.NameFlagDoNotQueue)).To(Equal(dbus.RequestNameReplyPrimaryOwner))
	}
}

// prepareForShutdown begins a shutdown as logind does, or calls it off.
func (b *systemBus) prepareForShutdown(preparing bool) {
	GinkgoHelper()
	b.setPreparing(preparing)
	b.announce(preparing)
}

func (b *systemBus) setPreparing(preparing bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.preparing = preparing
}

func (b *systemBus) announce(preparing bool) {
	GinkgoHelper()
	Expect(b.systemd.Emit("/org/freedesktop/login1", "org.freedesktop.login1.Manager.PrepareForShutdown", preparing)).To(Succeed())
}

func (b *systemBus) stopAnswering() {
	GinkgoHelper()
	for _, path := range []dbus.ObjectPath{"/org/freedesktop/systemd1", "/org/freedesktop/login1"} {
		Expect(b.systemd.Export(nil, path, "org.freedesktop.DBus.Properties")).To(Succeed())
	}
}

// beginStopping is a shutdown that nobody announces.
func (b *systemBus) beginStopping() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.stopping = true
}

func (b *systemBus) managerProperty(kind, name string) (dbus.Variant, *dbus.Error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch kind + "." + name {
	case "org.freedesktop.login1.Manager.PreparingForShutdown":
		return dbus.MakeVariant(b.preparing), nil
	case "org.freedesktop.systemd1.Manager.SystemState":
		b.stateReads++
		return dbus.MakeVariant(map[bool]string{true: "stopping", false: "running"}[b.stopping]), nil
	}
	return dbus.Variant{}, dbus.NewError("org.freedesktop.DBus.Error.UnknownProperty", nil)
}

// askedAboutShutdown counts the times that systemd has answered so.
func (b *systemBus) askedAboutShutdown() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stateReads
}

func (b *systemBus) stop() { b.daemon.Kill() }

func (b *systemBus) set(unit, state string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.states[sdbus.PathBusEscape(unit)] = state
}

// property answers as systemd does, for which a unit that does not exist is inactive.
func (b *systemBus) property(call dbus.Message, kind, name string) (dbus.Variant, *dbus.Error) {
	if kind != "org.freedesktop.systemd1.Unit" || name != "ActiveState" && name != "LoadState" {
		return dbus.Variant{}, dbus.NewError("org.freedesktop.DBus.Error.UnknownProperty", nil)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	state, known := b.states[path.Base(string(call.Headers[dbus.FieldPath].Value().(dbus.ObjectPath)))]
	switch {
	case name == "ActiveState":
		b.reads++
		return dbus.MakeVariant(cmp.Or(state, "inactive")), nil
	case known:
		return dbus.MakeVariant("loaded"), nil
	}
	return dbus.MakeVariant("not-found"), nil
}

func (b *systemBus) readCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.reads
}

// clients counts the connections to the bus, other than the stand-in's.
func (b *systemBus) clients() (int, error) {
	var names []string
	err := b.systemd.BusObject().Call("org.freedesktop.DBus.ListNames", 0).Store(&names)
	// The bus's own name, and the stand-in's three.
	return len(names) - 4, err
}
