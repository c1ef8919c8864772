// Package systemd_test covers what is installed outside the cluster: the units,
// the release and its packages, the kubeconfig command, the image targets and the Terraform example.
package systemd_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gexec"

	"github.com/yc-node/yc-node/test/harness"
	"github.com/yc-node/yc-node/test/suite/support"
)

const version = "v1.2.3"

var (
	suite = support.NewSuite(harness.Options{}, applyManifest, buildPackages)

	// packageDir holds the release of version, for this machine's architecture.
	packageDir string
)

func TestSystemd(t *testing.T) { support.Run(t, "systemd") }

// applyManifest returns once the manifest's rights and its policy are both in force.
func applyManifest(s *support.Suite) {
	s.Kubectl("apply", "--filename", inRepository("deploy/manifests/yc-node-systemd.yaml"))
	support.Must(s.Cluster.Kubectl(context.Background(), `{"apiVersion":"v1","kind":"Node","metadata":{"name":"probe"}}`, "create", "--filename=-"))
	Eventually(func() error {
		_, err := s.Cluster.Kubectl(context.Background(), "",
			"label", "node", "probe", "a=b", "--dry-run=server", "--as=yc-node-agent:another", "--as-group=yc-node-agents")
		return err
	}).Should(MatchError(ContainSubstring("ValidatingAdmissionPolicy")))
	s.DeleteNode("probe")
}

func buildPackages(s *support.Suite) {
	packageDir = support.Must(s.Cluster.TempDir())
	makePackages(packageDir)
}

func makePackages(dir string, variables ...string) {
	GinkgoHelper()
	output(makeCommand(append([]string{"packages", "VERSION=" + version, "PACKAGE_ARCHS=" + runtime.GOARCH, "PACKAGE_DIR=" + dir, "DOCKER_REGISTRY=registry.example.com/team"}, variables...)...))
}

func packageFile(dir, format string) string {
	GinkgoHelper()
	files := support.Must(filepath.Glob(filepath.Join(dir, "*."+format)))
	Expect(files).To(HaveLen(1))
	return files[0]
}

func inRepository(path string) string {
	GinkgoHelper()
	return filepath.Join(support.Must(harness.Root()), path)
}

func command(name string, args ...string) *exec.Cmd {
	return exec.CommandContext(context.Background(), name, args...)
}

// makeCommand takes no variables from a make that runs these specs.
func makeCommand(args ...string) *exec.Cmd {
	cmd := command("make", append([]string{"--silent", "--directory", inRepository(".")}, args...)...)
	cmd.Env = append(os.Environ(), "MAKEFLAGS=")
	return cmd
}

func start(cmd *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	session := support.Must(gexec.Start(cmd, GinkgoWriter, GinkgoWriter))
	DeferCleanup(func() { session.Kill() })
	return session
}

// run waits as long as a first build may take.
func run(cmd *exec.Cmd) *gexec.Session {
	GinkgoHelper()
	return start(cmd).Wait("25m")
}

// output returns the stdout of a command that must succeed.
func output(cmd *exec.Cmd) string {
	GinkgoHelper()
	session := run(cmd)
	Expect(session.ExitCode()).To(BeZero(), "%s\n%s%s", cmd, session.Out.Contents(), session.Err.Contents())
	return string(session.Out.Contents())
}

// complaint returns the stderr of a command that must fail.
func complaint(cmd *exec.Cmd) string {
	GinkgoHelper()
	session := run(cmd)
	Expect(session.ExitCode()).NotTo(BeZero(), "%s", cmd)
	return string(session.Err.Contents())
}

func readFile(path string) string {
	GinkgoHelper()
	return string(support.Must(os.ReadFile(path)))
}

func writeFile(path, content string) {
	GinkgoHelper()
	Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	Expect(os.WriteFile(path, []byte(content), 0o600)).To(Succeed())
}

func permissions(path string) os.FileMode {
	GinkgoHelper()
	return support.Must(os.Stat(path)).Mode().Perm()
}
