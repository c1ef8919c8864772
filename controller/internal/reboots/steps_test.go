package reboots

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
)

// moment is one cordoned Node and its VM, held still so that a single step can be judged.
type moment struct {
	Cloud
	Cluster
	now, renewedAt time.Time
	node           *corev1.Node
	vm             cloud.VM
	group          string
	pods           []corev1.Pod
	volumes        []string
	operations     []cloud.Operation
	keys           []string
}

func newMoment() (*moment, *Controller, *fleet.View) {
	m := &moment{now: time.Unix(1e9, 0), vm: cloud.VM{VM: inventory.VM{ID: "vm", Name: "a", FolderID: "f", Status: inventory.Running}}}
	m.node = &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "1", Annotations: map[string]string{"yc-node/reboot": "x"}},
		Spec:       corev1.NodeSpec{ProviderID: "yandex://vm", Unschedulable: true},
	}
	m.node.Status.NodeInfo.BootID = "old"
	m.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
	nodes := []*corev1.Node{m.node}
	c := &Controller{
		Env:   control.Env{Changed: func(reason.Notice) {}, Now: func() time.Time { return m.now }},
		Rules: Rules{BootTimeout: time.Minute, RepairAfter: time.Minute}, Cloud: m, Cluster: m, isLoaded: true,
	}
	return m, c, fleet.NewView(fleet.NewInventory([]cloud.Folder{{ID: "f", VMs: []cloud.VM{m.vm}}}, nodes, fleet.Options{}, m.now), nodes)
}

func (*moment) Paused(context.Context) (bool, error)                        { return false, nil }
func (m *moment) Node(context.Context, string) (*corev1.Node, error)        { return m.node, nil }
func (m *moment) Pods(context.Context, string) ([]corev1.Pod, error)        { return m.pods, nil }
func (m *moment) VM(context.Context, string) (cloud.VM, error)              { return m.vm, nil }
func (m *moment) LeaseRenewedAt(context.Context, string) (time.Time, error) { return m.renewedAt, nil }
func (*moment) SaveRecord(context.Context, string, string) (string, error)  { return "2", nil }

func (m *moment) VolumesToDetach(context.Context, *corev1.Node, []*corev1.Pod) ([]string, error) {
	return m.volumes, nil
}

func (m *moment) PowerOperations(context.Context, string) ([]cloud.Operation, error) {
	return m.operations, nil
}

func (m *moment) GroupMembers(context.Context, string) (map[string]string, error) {
	return map[string]string{"vm": m.group}, nil
}

func (m *moment) Restart(_ context.Context, _, key string) (cloud.Operation, error) {
	m.keys = append(m.keys, key)
	return cloud.Operation{}, errors.New("the reply is lost")
}

func expectWait(t *testing.T, o *obstacle, words string) {
	t.Helper()
	if o == nil || !strings.Contains(o.waitingFor, words) {
		t.Errorf("got %+v, want a wait for %q", o, words)
	}
}

func TestADrainWaitsForPodsVolumesAndBalancers(t *testing.T) {
	m, c, view := newMoment()
	m.pods = []corev1.Pod{{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "p", DeletionTimestamp: new(metav1.Now())}}}
	c.record = c.record.with(Reboot{Node: "a", UID: "1"})
	expectWait(t, c.evictAll(t.Context(), Reboot{}, m.node, view), "n/p to end")
	m.pods, m.volumes = nil, []string{"disk"}
	expectWait(t, c.evictAll(t.Context(), Reboot{}, m.node, view), "disk to detach")
	m.volumes = nil
	m.node.Labels = map[string]string{corev1.LabelNodeExcludeBalancers: ourLabelValue}
	c.HasDropped = func(types.UID) bool { return false }
	expectWait(t, c.evictAll(t.Context(), Reboot{}, m.node, view), "the load balancers")
	c.HasDropped = func(types.UID) bool { return true }
	if o := c.evictAll(t.Context(), Reboot{}, m.node, view); o != nil {
		t.Errorf("it still waits: %+v", o)
	}
}

func TestARestartIsSentUnderItsRecordedKeyUntilTheCloudShowsIt(t *testing.T) {
	m, c, view := newMoment()
	reboot := Reboot{Node: "a", UID: "1", VM: "vm", Cause: Requested, BootID: "old", Key: "key", Request: requestOf(m.node), Since: m.now}
	c.restart(t.Context(), reboot, m.node, view)
	c.restart(t.Context(), reboot, m.node, view)
	m.operations = []cloud.Operation{{ID: "o", Kind: cloud.Restart, CreatedAt: m.now}}
	o := c.restart(t.Context(), reboot, m.node, view)
	if strings.Join(m.keys, " ") != "key key" || o != nil || c.record.Reboots[0].Operation != "o" {
		t.Errorf("sent %v, with %+v and the record %s", m.keys, o, c.record)
	}
}

func TestACancellationFreesNoPlaceWhileTheVMMayBeDown(t *testing.T) {
	m, c, _ := newMoment()
	m.node.Annotations = nil
	reboot := Reboot{Node: "a", UID: "1", Cause: Requested, Since: m.now}
	expectWait(t, c.cancelIfOverdue(t.Context(), reboot, m.node, polling("the boot")), "the boot")
	m.now = m.now.Add(time.Minute)
	if o := c.cancelIfOverdue(t.Context(), reboot, m.node, polling("the boot")); o != nil {
		t.Errorf("it still waits: %+v", o)
	}
}

func TestWhatStopsARepair(t *testing.T) {
	m, c, view := newMoment()
	m.group = "pool"
	_, o := c.tryRepair(t.Context(), Reboot{VM: "vm"}, m.node, &m.vm, view)
	expectWait(t, o, "instance group")

	m, c, view = newMoment()
	m.renewedAt = m.now
	_, o = c.tryRepair(t.Context(), Reboot{VM: "vm"}, m.node, &m.vm, view)
	expectWait(t, o, "renewed its Lease")

	rules := Rules{MaxUnreadyForRepair: new(intstr.FromString("20%"))}
	expectWait(t, polling(rules.noRoomForRepair(load{nodes: 10, unready: []string{"a", "b", "c"}})), "network")
	expectWait(t, polling(rules.noRoomForRepair(load{nodes: 10, repairs: 1})), "one Node")
	if wait := rules.noRoomForRepair(load{nodes: 10, unready: []string{"a", "b"}}); wait != "" {
		t.Errorf("it waits for %s", wait)
	}
}

func TestNotBackYet(t *testing.T) {
	for _, test := range []struct{ bootID, record, want string }{
		{"old", "", "new boot ID"},
		{"new", `{"version":1,"bootID":"old"}`, "to place"},
		{"new", `{"version":1,"bootID":"new","bootTaints":["a:NoSchedule"]}`, "to be removed"},
		{"new", `{"version":1,"bootID":"new","pendingBootTaints":["a:NoSchedule"]}`, "to be removed"},
		{"new", `{"version":1,"bootID":"new"}`, ""},
	} {
		m, _, _ := newMoment()
		m.node.Status.NodeInfo.BootID = test.bootID
		m.node.Annotations["yc-node/managed"] = test.record
		if got := notBackYet(Reboot{BootID: "old"}, m.node); !strings.Contains(got, test.want) || (got == "") != (test.want == "") {
			t.Errorf("%+v: got %q", test, got)
		}
	}
}
