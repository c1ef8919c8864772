package systemd_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

const allUnits = "yc-node-agent.service yc-node-pruner.service yc-node-controller.service"

// A scratchRoot is an empty system for dpkg to install into. The maintainer
// scripts find stand-ins for systemd's commands, which only record their arguments.
type scratchRoot struct {
	machine
	standIns string
}

func newScratchRoot() scratchRoot {
	GinkgoHelper()
	r := scratchRoot{machine{root: GinkgoT().TempDir()}, GinkgoT().TempDir()}
	writeFile(r.path("/var/lib/dpkg/status"), "")
	Expect(os.MkdirAll(r.path("/run/systemd/system"), 0o755)).To(Succeed())
	for _, name := range []string{"systemctl", "systemd-sysusers", "systemd-tmpfiles"} {
		Expect(os.WriteFile(filepath.Join(r.standIns, name), []byte("#!/bin/sh\necho \"${0##*/} $*\" >>\"$DPKG_ROOT/calls\"\n"), 0o700)).To(Succeed())
	}
	return r
}

// calls runs a command, and returns what it asked of systemd.
func (r scratchRoot) calls(cmd *exec.Cmd) []string {
	GinkgoHelper()
	writeFile(r.path("/calls"), "")
	cmd.Env = []string{"PATH=" + r.standIns + ":/usr/sbin:/usr/bin:/sbin:/bin", "DPKG_ROOT=" + r.root}
	output(cmd)
	return strings.FieldsFunc(strings.ReplaceAll(readFile(r.path("/calls")), " --root="+r.root, ""), func(c rune) bool { return c == '\n' })
}

func (r scratchRoot) dpkg(args ...string) []string {
	GinkgoHelper()
	return r.calls(command("dpkg", append([]string{
		"--root=" + r.root, "--log=/dev/null", "--force-script-chrootless", "--force-not-root", "--force-depends",
	}, args...)...))
}

func queryRPM(format string) string {
	GinkgoHelper()
	return output(command(support.Must(harness.Tool("rpm")), "--dbpath", GinkgoT().TempDir(), "--query", "--package", packageFile(packageDir, "rpm"), "--queryformat", format))
}

var _ = Describe("The packages", func() {
	Describe("the deb, in a scratch root", Ordered, func() {
		var r scratchRoot
		operators := map[string]string{
			"/etc/yc-node/agent.env":  "YC_NODE_NODE_NAME=mine\n",
			"/etc/yc-node/pruner.env": "YC_NODE_FOLDER_ID=mine\n",
			"/etc/yc-node/agent.yaml": "labels: {owner: me}\n",
			agentKubeconfig:           "the agent's credential\n",
			prunerKubeconfig:          "the pruner's credential\n",
		}
		expectOperatorsFiles := func() {
			GinkgoHelper()
			for path, content := range operators {
				Expect(readFile(r.path(path))).To(Equal(content))
			}
		}
		BeforeAll(func() { r = newScratchRoot() })

		It("installs the programs, makes their users and folders, and starts nothing", func() {
			Expect(r.dpkg("--install", packageFile(packageDir, "deb"))).To(HaveExactElements(
				"systemd-sysusers yc-node.conf", "systemd-tmpfiles --create yc-node.conf",
				"systemctl daemon-reload", "systemctl try-restart "+allUnits))
			for _, program := range []string{"yc-node-agent", "yc-node-pruner", "yc-node-controller"} {
				Expect(output(command(r.path("/usr/bin/"+program), "--version"))).To(Equal(program + " " + version + "\n"))
			}
			Expect(permissions(r.path("/etc/yc-node/pruner.env"))).To(Equal(os.FileMode(0o600)))
		})

		It("keeps the operator's files through an upgrade, and restarts what runs", func() {
			for path, content := range operators {
				writeFile(r.path(path), content)
			}
			newer := GinkgoT().TempDir()
			makePackages(newer, "VERSION=v1.2.4-rc1-2-gfff")

			calls := r.dpkg("--install", packageFile(newer, "deb"))

			Expect(readFile(r.path("/var/lib/dpkg/status"))).To(ContainSubstring("Version: 1.2.4~rc1+2.gfff-1"))
			expectOperatorsFiles()
			Expect(calls).To(ContainElement("systemctl try-restart " + allUnits))
			Expect(calls).NotTo(ContainElement(MatchRegexp("stop|disable")))
		})

		It("stops and disables the services on removal, and keeps the operator's files", func() {
			Expect(r.dpkg("--remove", "yc-node")).To(HaveExactElements(
				"systemctl --no-reload disable "+allUnits, "systemctl stop "+allUnits, "systemctl daemon-reload"))
			Expect(r.path("/usr/bin/yc-node-agent")).NotTo(BeAnExistingFile())
			expectOperatorsFiles()
		})

		It("takes settings and credentials away on a purge", func() {
			r.dpkg("--purge", "yc-node")
			Expect(r.path("/etc/yc-node")).NotTo(BeAnExistingFile())
		})

		It("installs into an image that is being built, where systemd does not run", func() {
			Expect(os.Remove(r.path("/run/systemd/system"))).To(Succeed())
			Expect(r.dpkg("--install", packageFile(packageDir, "deb"))).To(HaveEach(HavePrefix("systemd-")))
		})
	})

	Describe("the rpm", func() {
		It("has the same files as the deb", func() {
			m := machine{root: GinkgoT().TempDir()}
			output(command("dpkg-deb", "--extract", packageFile(packageDir, "deb"), m.root))
			inDeb := strings.Fields(output(command("find", m.root, "-type", "f", "-printf", `/%P:%M\n`)))
			inRPM := slices.DeleteFunc(strings.Fields(queryRPM(`[%{FILENAMES}:%{FILEMODES:perms}\n]`)), regexp.MustCompile(":d").MatchString)
			Expect(inRPM).To(ConsistOf(inDeb))
		})

		It("marks each file in /etc as config that an upgrade must not replace", func() {
			files := regexp.MustCompile(`(?m)^/etc/yc-node/.*`).FindAllString(queryRPM(`[%{FILENAMES} %{FILEFLAGS:fflags}\n]`), -1)
			Expect(files).To(ConsistOf("/etc/yc-node/agent.env cn", "/etc/yc-node/agent.yaml cn", "/etc/yc-node/pruner.env cn", "/etc/yc-node/controller.env cn"))
		})

		It("stops the services on removal, but not when the old version leaves after an upgrade", func() {
			r, script := newScratchRoot(), suite.WriteFile("preun", queryRPM("%{PREUN}"))
			Expect(r.calls(command("sh", script, "1"))).To(BeEmpty())
			Expect(r.calls(command("sh", script, "0"))).To(ContainElement("systemctl stop " + allUnits))
		})
	})

	It("name the project, and not the machine that built them", func() {
		Expect(output(command("dpkg-deb", "--field", packageFile(packageDir, "deb"), "Maintainer"))).To(Equal("The yc-node project\n"))
		Expect(queryRPM("%{PACKAGER}, %{VENDOR}, %{BUILDHOST}")).To(Equal("The yc-node project, yc-node, yc-node"))
	})

	It("are numbered so that a later commit is an upgrade", func() {
		previous := "0"
		for _, described := range []string{"4f1c2ab", "v1.2.0-rc1", "v1.2.0-rc1-2-gfff", "v1.2.0", "v1.2.0-9-gfff", "v1.2.0-10-gaaa", "v1.2.0-10-gaaa-dirty", "v1.2.1"} {
			recipe := output(makeCommand("--dry-run", "packages", "VERSION="+described))
			number := regexp.MustCompile(`RELEASE_VERSION='([^']*)'`).FindStringSubmatch(recipe)[1]
			// As the packages spell a prerelease, which the upgrade above checks.
			number = strings.Replace(number, "-", "~", 1)
			Expect(number).To(MatchRegexp(`^\d[[:alnum:].+~]*$`))
			Expect(run(command("dpkg", "--compare-versions", previous, "lt", number)).ExitCode()).To(BeZero(), "%s, then %s", previous, number)
			previous = number
		}
	})
})
