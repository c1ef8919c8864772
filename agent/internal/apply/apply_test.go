package apply

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/metadata"
)

func (s *server) mustConverge(t *testing.T) Result {
	t.Helper()
	result, err := s.converge(s.node)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func TestANewNodeCostsTwoWritesAndADryRunNone(t *testing.T) {
	s := newServer()
	s.writer.DryRun = true
	if result := s.mustConverge(t); s.writes != 0 || len(result.Done) == 0 {
		t.Errorf("a dry run made %d writes, and reported %v", s.writes, result.Done)
	}
	s.writer.DryRun = false
	s.mustConverge(t)
	s.mustConverge(t)
	if s.writes != 2 || plan.Uninitialized(s.node) {
		t.Errorf("%d writes left %v", s.writes, s.node)
	}
}

func TestRefusedLabelsAreLeftOutAndTriedAgainLater(t *testing.T) {
	s := newServer()
	s.admit, s.in.VM.NodeLabels = policy, "banned-1=x,banned-2=x"
	for i := range 100 {
		s.in.VM.NodeLabels += fmt.Sprintf(",label-%d=x", i)
	}
	requests := 0
	s.before = func() error { requests++; return nil }
	result := s.mustConverge(t)
	if len(s.node.Labels) != 104 || plan.Uninitialized(s.node) || len(result.Warnings) != 2 || requests > 25 {
		t.Fatalf("%d requests left %d labels, the taints %v and the warnings %v", requests, len(s.node.Labels), s.node.Spec.Taints, result.Warnings)
	}
	requests, s.admit = 0, newServer().admit
	s.mustConverge(t)
	if requests != 0 {
		t.Errorf("asked again at once")
	}
	s.in.Now = result.Revisit
	s.mustConverge(t)
	if len(s.node.Labels) != 106 {
		t.Errorf("%d labels once the policy allows all", len(s.node.Labels))
	}
}

func TestNothingOptionalDelaysInitializationOrTheMaintenanceTaint(t *testing.T) {
	refuseConditions := func(was, next *corev1.Node) error {
		if len(next.Status.Conditions) > 0 {
			return apierrors.NewForbidden(corev1.Resource("nodes"), "n", errors.New("no conditions"))
		}
		return policy(was, next)
	}
	dropConditions := func(was, next *corev1.Node) error { next.Status.Conditions = nil; return policy(was, next) }
	for name, admit := range map[string]func(was, next *corev1.Node) error{"refused": refuseConditions, "dropped": dropConditions} {
		s := newServer()
		s.admit, s.in.VM.Maintenance, s.in.VM.NodeLabels = admit, metadata.Termination, "a=1,team=2"
		for i := range 300 {
			s.in.VM.NodeLabels += fmt.Sprintf(",banned-%d=x", i)
		}
		requests, toInitialize := 0, 0
		s.before = func() error {
			requests++
			if plan.Uninitialized(s.node) {
				toInitialize++
			}
			if requests%4 == 0 {
				s.update(func(node *corev1.Node) { node.Annotations["theirs"] = strconv.Itoa(requests) })
			}
			return nil
		}
		result := s.mustConverge(t)
		if toInitialize > 5 || requests > 35 || !tainted(s.node, keys.TaintMaintenance) || s.node.Labels["a"] != "1" || s.node.Labels["team"] != "2" {
			t.Errorf("%s: %d requests, %d of them to initialize, left %v", name, requests, toInitialize, s.node)
		}
		for _, want := range []reason.Reason{reason.WriteFailed, reason.DeclarationSkipped} {
			if !slices.ContainsFunc(result.Warnings, func(n reason.Notice) bool { return n.Reason == want }) {
				t.Errorf("%s: no %s among %v", name, want, result.Warnings)
			}
		}
		requests = 0
		for range 600 {
			s.in.Now = s.in.Now.Add(time.Second)
			s.mustConverge(t)
		}
		if requests > 70 {
			t.Errorf("%s: %d requests in the next 10 minutes", name, requests)
		}
	}
}

func TestAFlappingAddressIsDampedAndEndsOnItsLastValue(t *testing.T) {
	s := newServer()
	var result Result
	for i := range 1200 {
		s.in.Now = s.in.Now.Add(50 * time.Millisecond)
		s.in.VM.NICs[0].PublicIPs = []netip.Addr{netip.AddrFrom4([4]byte{203, 0, byte(i >> 8), byte(i)})}
		result = s.mustConverge(t)
	}
	if s.writes > 35 || len(result.Warnings) != 1 || result.Warnings[0].Reason != reason.ValueFlapping {
		t.Errorf("%d writes in a minute, with the warnings %v", s.writes, result.Warnings)
	}
	s.in.Now = result.Revisit
	s.mustConverge(t)
	if s.node.Status.Addresses[1].Address != s.in.VM.NICs[0].PublicIPs[0].String() {
		t.Errorf("ended on %v", s.node.Status.Addresses)
	}
}

func TestARefusalOfEverythingBlamesNoLabel(t *testing.T) {
	s := newServer()
	s.mustConverge(t)
	s.in.VM.NodeLabels = "a=b"
	s.admit = func(_, _ *corev1.Node) error {
		return apierrors.NewForbidden(corev1.Resource("nodes"), "n", errors.New("not yours"))
	}
	if result, err := s.converge(s.node); !kube.IsRefusal(err) || len(result.Warnings) != 0 {
		t.Errorf("got %v, with the warnings %v", err, result.Warnings)
	}
}

func TestAWriteThatAWebhookDropsIsAnErrorAndKeepsTheTaint(t *testing.T) {
	s := newServer()
	s.admit = func(_, next *corev1.Node) error { next.Status.Addresses = nil; return nil }
	result, err := s.converge(s.node)
	if err == nil || !strings.Contains(err.Error(), "webhook") || !plan.Uninitialized(s.node) || s.writes != 1 || len(result.Done) != 0 {
		t.Errorf("%d writes, the error %v, done: %v", s.writes, err, result.Done)
	}
}

func TestItDoesNotFight(t *testing.T) {
	s := newServer()
	s.mustConverge(t)
	undo := func(node *corev1.Node) { node.Status.Addresses = nil }
	var result Result
	for range 3600 {
		s.in.Now = s.in.Now.Add(time.Second)
		s.update(undo)
		result = s.mustConverge(t)
	}
	if s.writes > 25 || s.writes < 15 || len(result.Warnings) != 1 || result.Warnings[0].Reason != reason.WritesUndone {
		t.Fatalf("an hour's fight took %d writes, with the warnings %v", s.writes, result.Warnings)
	}

	s.in.VM.NodeLabels = "a=b"
	s.mustConverge(t)
	if s.node.Labels["a"] != "b" {
		t.Error("a fight over addresses holds up a label")
	}
	s.in.VM.NICs[0].IP = netip.MustParseAddr("10.0.0.2")
	result = s.mustConverge(t)
	if len(s.node.Status.Addresses) == 0 || len(result.Warnings) != 0 {
		t.Error("a new address is held for the old one's fight")
	}
}

func TestDriftNowAndThenIsNoFight(t *testing.T) {
	s := newServer()
	for range 20 {
		s.in.Now = s.in.Now.Add(2 * time.Minute)
		s.update(func(node *corev1.Node) { node.Status.Addresses = nil })
		if result := s.mustConverge(t); len(s.node.Status.Addresses) == 0 || len(result.Warnings) > 0 {
			t.Fatalf("not repaired at once: %v", result.Warnings)
		}
	}
}
