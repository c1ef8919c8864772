package systemd_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/coreos/go-systemd/v22/unit"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/yc-node/yc-node/test/fakecloud"
	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

const (
	agentKubeconfig  = "/etc/yc-node/agent/kubeconfig"
	prunerKubeconfig = "/etc/yc-node/pruner/kubeconfig"
)

// A machine is the contents of the deb in a folder outside the checkout. It
// plays systemd's part in starting a unit, without the sandbox.
type machine struct{ root string }

func newMachine() machine {
	GinkgoHelper()
	m := machine{root: GinkgoT().TempDir()}
	output(command("dpkg-deb", "--extract", packageFile(packageDir, "deb"), m.root))
	for line := range strings.Lines(readFile(m.path("/usr/lib/tmpfiles.d/yc-node.conf"))) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "d" {
			Expect(os.Mkdir(m.path(fields[1]), 0o750)).To(Succeed())
		}
	}
	return m
}

func (m machine) path(absolute string) string { return m.root + absolute }

func (m machine) append(path, lines string) {
	GinkgoHelper()
	writeFile(m.path(path), readFile(m.path(path))+lines)
}

func (m machine) unitFile(program string) string {
	return m.path("/usr/lib/systemd/system/" + program + ".service")
}

// setting returns the words of all of a unit's lines for one option.
func (m machine) setting(program, name string) []string {
	GinkgoHelper()
	var words []string
	for _, option := range support.Must(unit.DeserializeOptions(strings.NewReader(readFile(m.unitFile(program))))) {
		if option.Name == name {
			words = append(words, strings.Fields(option.Value)...)
		}
	}
	return words
}

// kubeconfigCommand runs the packaged yc-node-kubeconfig as the cluster's admin, in the machine's root.
func (m machine) kubeconfigCommand(args ...string) *exec.Cmd {
	GinkgoHelper()
	cmd := command(m.path("/usr/bin/yc-node-kubeconfig"), args...)
	cmd.Dir = m.root
	cmd.Env = []string{
		"HOME=" + GinkgoT().TempDir(),
		"PATH=" + filepath.Dir(support.Must(harness.Tool("kubectl"))) + ":" + os.Getenv("PATH"),
		"KUBECONFIG=" + suite.Cluster.AdminKubeconfig,
	}
	return cmd
}

func (m machine) issueForAgent(node string) {
	GinkgoHelper()
	output(m.kubeconfigCommand("agent", node, "--output", m.path(agentKubeconfig)))
}

func (m machine) issueForPruner() {
	GinkgoHelper()
	output(m.kubeconfigCommand("pruner", "--output", m.path(prunerKubeconfig)))
}

// A service is a program that was started from its unit.
type service struct {
	*harness.Program
	// notifications are what it has told systemd.
	notifications *gbytes.Buffer
}

func (m machine) startAgent(vm *fakecloud.VM) service {
	GinkgoHelper()
	m.append("/etc/yc-node/agent.env", "YC_NODE_NODE_NAME="+vm.Name()+"\n")
	launch, notifications := m.launch(harness.AgentName)
	return service{suite.LaunchAgent(vm, launch), notifications}
}

// startPruner shortens the waits, through the environment file.
func (m machine) startPruner(host *fakecloud.VM) service {
	GinkgoHelper()
	m.append("/etc/yc-node/pruner.env", "YC_NODE_INTERVAL=500ms\nYC_NODE_GRACE_PERIOD=3s\nYC_NODE_MIN_NODE_AGE=0\n")
	launch, notifications := m.launch(harness.PrunerName)
	launch.Host = host
	return service{suite.LaunchPruner(launch), notifications}
}

// launch is the unit's ExecStart and environment. The harness adds only the
// addresses of the fake cloud and of the listener.
func (m machine) launch(program string) (harness.Launch, *gbytes.Buffer) {
	GinkgoHelper()
	socket, notifications := suite.ListenAsSystemd()
	execStart := m.setting(program, "ExecStart")
	launch := harness.Launch{
		Wrapper: []string{"env", "--chdir=/"},
		Binary:  m.path(execStart[0]),
		Args:    execStart[1:],
		Env:     []string{socket, "WATCHDOG_USEC=1000000"},
		Unset:   []string{"KUBECONFIG", "NODE_NAME", "YANDEX_CLOUD_FOLDER_ID"},
	}
	for _, file := range m.setting(program, "EnvironmentFile") {
		for line := range strings.Lines(readFile(m.path(file))) {
			line = strings.TrimSpace(line)
			if line != "" && !strings.HasPrefix(line, "#") {
				launch.Env = append(launch.Env, strings.Replace(line, "=/", "="+m.root+"/", 1))
			}
		}
	}
	return launch, notifications
}

func (s service) told() string { return string(s.notifications.Contents()) }

// startSigner runs the real kube-controller-manager's signing controller.
func startSigner(args ...string) *harness.Process {
	GinkgoHelper()
	return suite.StartControllerManager([]string{"csrsigning"}, args...)
}
