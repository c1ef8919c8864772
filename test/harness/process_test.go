package harness

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/onsi/gomega"
)

const parentVariable = "HARNESS_TEST_PARENT"

func TestKilledParentLeavesNothing(t *testing.T) {
	g := gomega.NewWithT(t)
	if os.Getenv(parentVariable) != "" {
		scratch, err := newScratch()
		g.Expect(err).NotTo(gomega.HaveOccurred())
		child, err := (&Cluster{life: context.Background(), scratch: scratch}).StartProcess(nil, "sleep", "600")
		g.Expect(err).NotTo(gomega.HaveOccurred())
		fmt.Printf("/proc/%d/cmdline %s\n", child.PID(), scratch.path)
		<-child.Done()
		return
	}

	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), parentVariable+"=1")
	stdout, err := parent.StdoutPipe()
	g.Expect(err).NotTo(gomega.HaveOccurred())
	g.Expect(parent.Start()).To(gomega.Succeed())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	g.Expect(err).NotTo(gomega.HaveOccurred())
	cmdlinePath, dir, _ := strings.Cut(strings.TrimSpace(line), " ")
	// Empty for a process that is gone or a zombie.
	childCommand := func() string {
		cmdline, _ := os.ReadFile(cmdlinePath)
		return string(cmdline)
	}
	g.Eventually(childCommand, "1m").Should(gomega.HavePrefix("sleep"))
	g.Expect(dir).To(gomega.BeADirectory())

	g.Expect(parent.Process.Kill()).To(gomega.Succeed())
	g.Expect(parent.Wait()).NotTo(gomega.Succeed())

	g.Eventually(childCommand, "1m").Should(gomega.BeEmpty())
	g.Eventually(dir, "1m").ShouldNot(gomega.BeADirectory())
}
