package plan

import (
	"net/netip"
	"testing"
)

func TestBootTaints(t *testing.T) {
	const (
		taints          = "bootTaints: [{key: yc-node/booting, effect: NoSchedule}]\n"
		placed, lifted  = "taint yc-node/booting:NoSchedule=", "-taint yc-node/booting:NoSchedule"
		waiting, passed = "condition yc-node/GatesWaiting=True", "condition yc-node/GatesWaiting=False"
	)
	isNew := (*Input).uninitialize
	reboot := func(in *Input) { in.Settings.BootID += "+" }
	removedByAnother := func(in *Input) { in.Node.Spec.Taints = nil }
	unit := func(state UnitState) func(*Input) {
		return func(in *Input) { in.Host.Units = map[string]UnitState{"a.service": state} }
	}
	link := func(mac string, up bool, address string) func(*Input) {
		return func(in *Input) { in.Host.Links = []Link{{mac, up, []netip.Addr{netip.MustParseAddr(address)}}} }
	}
	bootList := func(list string) func(*Input) { return func(in *Input) { in.VM.NodeBootTaints = list } }
	allow := func(in *Input) { in.Settings.AllowedKeys = []string{"k8s.io/"} }
	unitGate := config(taints + "gates: {units: [a]}")
	runStories(t, map[string][]step{
		"with no gate they wait for another controller": {
			then(all(isNew, config(taints)), placed, untaint),
			then(removedByAnother),
			then(reboot, placed),
			then(config(""), lifted),
		},
		"a unit gate opens once a boot": {
			then(all(isNew, unitGate), placed, waiting, untaint),
			then(unit(UnitActive), lifted, passed),
			then(unit(UnitInactive)),
			then(reboot, placed, waiting),
			then(removedByAnother, passed),
		},
		"gates that have passed need no taint": {then(all(isNew, unitGate, unit(UnitActive)), untaint), then(unit(UnitInactive))},
		"a NIC gate needs the right link, up, with its address": {
			then(all(isNew, config(taints+"gates: {nics: true}")), placed, waiting, untaint),
			then(link("mac-s1", false, "10.0.0.1")),
			then(link("mac-s1", true, "10.0.0.2")),
			then(link("mac-s2", true, "10.0.0.1")),
			then(link("mac-s1", true, "10.0.0.1"), lifted, passed),
		},
		"configuring them taints no running machine": {then(config(taints)), then(reboot, placed)},
		"unless it has booted since its kubelet last spoke": {
			then(all(config(taints), func(in *Input) { in.Node.Status.NodeInfo.BootID = "earlier" }), placed),
		},
		"a refused one blocks, and is tried again": {
			then(all(isNew, config(taints), refuse(ChangeID{Field: Taint, Key: "yc-node/booting:NoSchedule"})), "!TaintNotApplied"),
			then(func(in *Input) { in.Refused = nil }, placed, untaint),
		},
		"a reserved one is placed once its key is allowed": {
			then(all(isNew, bootList("a:NoSchedule,k8s.io/b:NoExecute")), "!TaintNotApplied"),
			then(allow, "taint a:NoSchedule=", "taint k8s.io/b:NoExecute=", untaint),
		},
		"also after a reboot, and the others are not placed twice": {
			then(bootList("a:NoSchedule,k8s.io/b:NoExecute"), "!TaintNotApplied"),
			then(reboot, "taint a:NoSchedule=", "taint yc-node/hold:NoSchedule=taint-refused", "!TaintNotApplied"),
			then(removedByAnother, "!TaintNotApplied"),
			then(allow, "taint k8s.io/b:NoExecute="),
			then(removedByAnother),
		},
		"a mistyped one is placed once it is corrected": {
			then(all(isNew, bootList("a:Never")), "!TaintNotApplied"),
			then(bootList("a:NoExecute"), "taint a:NoExecute=", untaint),
		},
		"a partial reply lifts none": {
			then(all(isNew, bootList("a:NoExecute")), "taint a:NoExecute=", untaint),
			then(all(bootList(""), func(in *Input) { in.VM.NoAttributes = true })),
			then(func(in *Input) { in.VM.NoAttributes = false }, "-taint a:NoExecute"),
		},
		"one that became permanent leaves when it is undeclared": {
			then(all(isNew, bootList("a:NoSchedule")), "taint a:NoSchedule=", untaint),
			then(all(bootList(""), taintList("a:NoSchedule"))),
			then(taintList(""), "-taint a:NoSchedule"),
		},
		"one that is also declared for good stays": {
			then(all(isNew, config("bootTaints: [{key: a, effect: NoSchedule}]\ngates: {units: [a]}"), taintList("a:NoSchedule")), "taint a:NoSchedule=", untaint),
			then(unit(UnitActive)),
		},
	})
}

func TestTheHostIsReadOnlyWhileAGateWaits(t *testing.T) {
	in := newNode()
	in.configure("bootTaints: [{key: a, effect: NoSchedule}]\ngates: {units: [a]}")
	for i, state := range []UnitState{UnitNotFound, UnitActive} {
		if len(in.Needs().Units) != 1 {
			t.Fatalf("decision %d does not read the unit", i+1)
		}
		in.Host.Units = map[string]UnitState{"a.service": state}
		in.converge()
	}
	if needs := in.Needs(); needs.Units != nil {
		t.Errorf("still needs %+v", needs)
	}
}
