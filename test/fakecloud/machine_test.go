package fakecloud_test

import (
	"context"
	"errors"
	"net"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
)

// slowMachine tells each step that it is in, and stays there until it is let go on.
type slowMachine struct {
	steps chan string
	goOn  chan struct{}
}

func (m slowMachine) step(ctx context.Context, name string) {
	m.steps <- name
	select {
	case <-m.goOn:
	case <-ctx.Done():
	}
}

func (slowMachine) PowerOn() error                        { return nil }
func (m slowMachine) AwaitBoot(ctx context.Context) error { m.step(ctx, "boot"); return nil }
func (m slowMachine) PowerOff(ctx context.Context)        { m.step(ctx, "shutdown") }
func (slowMachine) Dial(context.Context, int64) (net.Conn, error) {
	return nil, errors.New("no port is open")
}

func TestOperationsEndWhenTheMachineHasDoneThem(t *testing.T) {
	g, cloud := start(t)
	vm := cloud.AddVM(fakecloud.Spec{Status: fakecloud.Stopped})
	machine := slowMachine{make(chan string, 1), make(chan struct{})}
	cloud.Attach(vm, machine)
	publicIP := func() string { return vm.Spec().NICs[0].PublicIP }
	restart := func() error {
		_, err := cloud.Restart(t.Context(), vm, "")
		return err
	}
	expectStep := func(name string, status fakecloud.Status) {
		t.Helper()
		g.Eventually(machine.steps, "1m").Should(Receive(Equal(name)))
		g.Expect(vm.Spec().Status).To(Equal(status))
		g.Consistently(restart).ShouldNot(Succeed(), "the operation has ended too soon")
		machine.goOn <- struct{}{}
	}

	g.Expect(cloud.BeginStart(vm)).To(Succeed())
	expectStep("boot", fakecloud.Running)
	first := publicIP()
	g.Expect(first).NotTo(BeEmpty())

	g.Eventually(restart, "1m").Should(Succeed())
	expectStep("shutdown", fakecloud.Restarting)
	expectStep("boot", fakecloud.Running)
	g.Expect(publicIP()).To(Equal(first))

	go vm.Preempt()
	expectStep("shutdown", fakecloud.Stopping)
	g.Eventually(publicIP, "1m").Should(BeEmpty())
	g.Eventually(cloud.BeginStart, "1m").WithArguments(vm).Should(Succeed())
	expectStep("boot", fakecloud.Running)
	g.Expect(publicIP()).NotTo(BeElementOf("", first))
}
