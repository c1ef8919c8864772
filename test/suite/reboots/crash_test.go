package reboots_test

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"syscall"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

// writesOfAReboot are: the record, the cordon, the eviction, the record, the label, the record,
// the restart, the record, the uncordon, the record, the request's removal and the record.
const (
	writesOfAReboot     = 12
	writesBeforeRestart = 6
)

var _ = Describe("A controller that is interrupted", func() {
	// interrupt sends a signal to a new controller once its nth write has been made, before it hears of that.
	interrupt := func(n int64, signal syscall.Signal, args ...string) *harness.Program {
		proxy, started := suite.StartProxy(suite.Identity), make(chan *harness.Program, 1)
		var writes atomic.Int64
		wrote := func() error {
			if writes.Add(1) == n {
				return (<-started).Signal(signal)
			}
			return nil
		}
		proxy.SetHooks(harness.ProxyHooks{After: func(_ context.Context, r harness.ProxyRequest) error {
			if r.Method == http.MethodGet || strings.Contains(r.Path, "/leases") || strings.Contains(r.Path, "/events") {
				return nil
			}
			return wrote()
		}})
		suite.Cloud.SetHooks(fakecloud.Hooks{After: func(_ context.Context, call fakecloud.Call) error {
			if call.Method != fakecloud.RestartVM {
				return nil
			}
			return wrote()
		}})
		controller := suite.Launch(harness.Launch{Kubeconfig: proxy.Kubeconfig, Args: args})
		started <- controller
		Eventually(writes.Load).Should(BeNumerically(">=", n))
		return controller
	}
	var vm *fakecloud.VM
	BeforeEach(func() {
		vm = suite.Add("worker")
		suite.Add("other")
		suite.DeployWeb(1, 1, "worker")
		suite.RequestReboot("worker")
	})
	record := func() string {
		return suite.Kubectl("--namespace=kube-system", "get", "configmap", "yc-node-reboots", `-o=jsonpath={.data.record\.json}`)
	}
	expectOneReboot := func() {
		GinkgoHelper()
		Eventually(suite.Node("worker")).Should(BeUntouched())
		Eventually(suite.Plan).Should(ContainSubstring("nothing to do"))
		suite.AwaitListings(3)
		Expect(vm.Boots()).To(Equal(1))
		Expect(suite.Cloud.Calls(fakecloud.RestartVM)).To(Equal(1))
	}

	for n := range int64(writesOfAReboot) {
		It(fmt.Sprintf("by SIGKILL after write %d leaves its successor one restart in all", n+1), func() {
			Finished(interrupt(n+1, syscall.SIGKILL, "--leader-elect=false"))
			// These two notice a reboot that has come to make more writes, or fewer.
			if n+1 > writesBeforeRestart {
				Expect(suite.Restarts()).To(Equal(1))
			} else {
				Expect(suite.Restarts()).To(BeZero())
			}
			Expect(strings.Contains(record(), `"phase"`)).To(Equal(n+1 < writesOfAReboot))
			suite.Start("--leader-elect=false")
			expectOneReboot()
		})
	}

	It("by a freeze past its Lease, just before the restart, does not restart the VM again when it thaws", func() {
		frozen := interrupt(writesBeforeRestart, syscall.SIGSTOP)
		suite.Start()
		expectOneReboot()

		Expect(frozen.Signal(syscall.SIGCONT)).To(Succeed())
		Eventually(frozen.Logs).Should(ContainSubstring("no longer leading"))
		expectOneReboot()
	})
})
