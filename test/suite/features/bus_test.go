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

// systemBus is a private dbus-daemon, with a stand-in for systemd that knows units' states.
type systemBus struct {
	address string
	daemon  *harness.Process
	systemd *dbus.Conn

	mu     sync.Mutex
	states map[string]string // by the unit's name as an object path has it
	reads  int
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
	Expect(b.systemd.RequestName("org.freedesktop.systemd1", dbus.NameFlagDoNotQueue)).To(Equal(dbus.RequestNameReplyPrimaryOwner))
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
	// The bus's own name, and the stand-in's two.
	return len(names) - 3, err
}
