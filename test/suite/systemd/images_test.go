package systemd_test

import (
	"path/filepath"
	"regexp"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
)

// No container engine is needed: echo stands in for docker.
var _ = Describe("The image targets", func() {
	docker := func(target string, env ...string) []string {
		GinkgoHelper()
		cmd := makeCommand(target, "DOCKER=echo")
		cmd.Env = append(append(cmd.Env, "DOCKER_REGISTRY=", "DOCKER_TAG=dev"), env...)
		return strings.Split(strings.TrimSpace(output(cmd)), "\n")
	}

	It("build both images under the names that the chart expects", func() {
		Expect(docker("docker-build")).To(HaveExactElements(
			HavePrefix("build --file Dockerfile.agent --tag yc-node-agent:dev "),
			HavePrefix("build --file Dockerfile.pruner --tag yc-node-pruner:dev "),
			HavePrefix("build --file Dockerfile.controller --tag yc-node-controller:dev ")))
	})

	It("push both architectures to the registry", func() {
		const push = "buildx build --platform linux/amd64,linux/arm64 --push "
		Expect(docker("docker-push", "DOCKER_REGISTRY=registry.example.com/team/", "DOCKER_TAG=v1")).To(HaveExactElements(
			HavePrefix(push+"--file Dockerfile.agent --tag registry.example.com/team/yc-node-agent:v1 "),
			HavePrefix(push+"--file Dockerfile.pruner --tag registry.example.com/team/yc-node-pruner:v1 "),
			HavePrefix(push+"--file Dockerfile.controller --tag registry.example.com/team/yc-node-controller:v1 ")))
	})

	It("do not push to Docker Hub for want of a registry", func() {
		Expect(complaint(makeCommand("docker-push", "DOCKER=echo", "DOCKER_REGISTRY="))).To(ContainSubstring("Set DOCKER_REGISTRY"))
	})

	It("compile with the flags of make build", func() {
		flags := regexp.MustCompile(`go build .* -o `)
		want := flags.FindString(output(makeCommand("--dry-run", "build", "VERSION=v1")))
		Expect(want).NotTo(BeEmpty())
		for _, file := range []string{"Dockerfile.agent", "Dockerfile.pruner", "Dockerfile.controller"} {
			Expect(strings.ReplaceAll(flags.FindString(readFile(inRepository(file))), "$VERSION", "v1")).To(Equal(want), file)
		}
	})

	It("send the builder all that the programs are built from", func() {
		context := GinkgoT().TempDir()
		for line := range strings.Lines(readFile(inRepository(".dockerignore"))) {
			if path, included := strings.CutPrefix(strings.TrimSpace(line), "!"); included {
				output(command("cp", "--recursive", inRepository(path), context))
			}
		}
		Expect(filepath.Join(context, "LICENSE")).To(BeARegularFile())
		output(command("go", "-C", context, "list", "-deps", "./agent", "./pruner", "./controller"))
	})
})
