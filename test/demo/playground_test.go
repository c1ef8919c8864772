package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/yc-node/yc-node/test/harness"
)

func TestThePlaygroundWorksFromAShell(t *testing.T) {
	g := NewWithT(t)
	g.SetDefaultEventuallyTimeout(2 * time.Minute)
	g.SetDefaultEventuallyPollingInterval(300 * time.Millisecond)
	var bin string
	for _, name := range []string{harness.AgentName, harness.PrunerName, harness.ControllerName} {
		path, err := harness.Tool(name)
		g.Expect(err).NotTo(HaveOccurred())
		bin = filepath.Dir(path)
	}
	program := filepath.Join(t.TempDir(), "demo")
	built, err := exec.CommandContext(t.Context(), "go", "build", "-race", "-o", program, ".").CombinedOutput()
	g.Expect(err).NotTo(HaveOccurred(), "%s", built)

	output := gbytes.NewBuffer()
	demo := exec.CommandContext(t.Context(), program, "-bin", bin, "-scenes=false", "-keep")
	demo.Cancel = func() error { return demo.Process.Signal(os.Interrupt) }
	demo.Stdout = output
	demo.Stderr = output
	g.Expect(demo.Start()).To(Succeed())
	t.Cleanup(func() { _ = demo.Wait() })
	g.Eventually(output).WithTimeout(10 * time.Minute).Should(gbytes.Say("cloud help"))
	env := string(regexp.MustCompile(`source (\S+)`).FindSubmatch(output.Contents())[1])

	// The shell starts with the settings of another cluster, which must not be used.
	shell := func(script string) string {
		cmd := exec.CommandContext(t.Context(), "bash", "-c", `source "$0" && { `+script+`; }; echo "exit $?"`, env)
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0", "YANDEX_CLOUD_ACCESS_TOKEN=t1.other", "YC_NODE_CONTEXT=other"}
		text, _ := cmd.CombinedOutput()
		return string(text)
	}
	soon := func(script, pattern string) {
		t.Helper()
		g.Eventually(shell).WithArguments(script).Should(MatchRegexp(pattern))
	}
	do := func(script string) {
		t.Helper()
		g.Expect(shell(script)).To(HaveSuffix("exit 0\n"))
	}

	// Before any program runs: none may fall back on a real address.
	g.Expect(shell(`echo $YC_NODE_METADATA_URL $YC_NODE_ENDPOINT`)).To(MatchRegexp(`^http://127.0.0.1:\d+ 127.0.0.1:\d+\n`))
	for _, name := range []string{harness.AgentName, harness.PrunerName, harness.ControllerName} {
		soon(name+" doctor", `OK +warnings .*\nexit 0`)
		soon(name+" plan 2>&1 >/dev/null", `^exit 0`)
	}

	do("cloud add spot preemptible && cloud label spot team=search && cloud metadata spot k8s-node-labels=tier=batch")
	soon("kubectl get nodes -o name -l vm.yandex.cloud/team=search,tier=batch", "^node/spot\n")
	soon("VM=spot yc-node-agent plan", "nothing on the Node spot")
	do("cloud preempt spot")
	soon("cloud list", `spot +\w+ +RUNNING`)

	do("cloud stop worker-3")
	soon("kubectl get node worker-3 -o jsonpath={.spec.taints}", "shutdown")
	do("cloud start worker-3")
	soon("kubectl get node worker-3 -o jsonpath={.spec.taints}", "^exit 0")

	do("cloud fail deny && cloud delete worker-1 && cloud delete worker-2 && cloud add worker-1")
	soon("yc-node-pruner doctor", "the leader reports ListingFailed")
	do("kubectl get node worker-2 && cloud recover")
	soon("kubectl get node worker-2", "NotFound")
	soon("yc-node-pruner plan worker-1", "The leader reports KubeletAliveWithoutVM")
	soon("yc-node-agent doctor", "FAILED +provider-id")

	for script, says := range map[string]string{
		"cloud stop nobody": "no VM", "cloud add ../x": "lower-case", "cloud add spot": "exists", "cloud preempt worker-3": "not preemptible",
		"cloud label spot team": "KEY=VALUE", "cloud fail badly": "one of", "cloud dance": "not a command", "VM=worker-2 yc-node-agent plan": "no VM",
	} {
		g.Expect(shell(script)).To(And(ContainSubstring(says), HaveSuffix("exit 1\n")), script)
	}
	g.Expect(string(output.Contents())).NotTo(ContainSubstring("DATA RACE"))
}
