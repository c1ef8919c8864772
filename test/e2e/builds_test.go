//go:build e2e

package e2e_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/guest"
	"github.com/yc-node/yc-node/test/harness"
	. "github.com/yc-node/yc-node/test/suite/support"
)

const (
	// lastRelease is what the upgrade starts from.
	lastRelease = "fc7ede9"
	registry    = "registry.example.com/team"
)

type builds struct {
	Image       guest.Image
	Today, Last release
}

// release is a checkout, and the folder of its `make packages` with the archive unpacked.
type release struct {
	Checkout, Dist string
	// Tag is that of its images.
	Tag string
}

func buildAll(ctx context.Context, scratch string, withLastRelease bool) (all builds, err error) {
	root, err := harness.Root()
	if err != nil {
		return all, err
	}
	for _, name := range []string{"etcd", "kube-apiserver", "helm"} {
		if _, err := harness.Tool(name); err != nil {
			return all, err
		}
	}
	cache := filepath.Join(root, ".tools/guest")
	all.Image, err = guest.BuildImage(ctx, cache)
	if err != nil {
		return all, err
	}
	all.Today = release{Checkout: root, Dist: scratch, Tag: "dev"}
	if err := all.Today.build(ctx); err != nil || !withLastRelease {
		return all, err
	}
	// Its chart has the tag dev too, and a node does not pull a tag again.
	lastIn := func(dir string) release {
		return release{Checkout: dir, Dist: filepath.Join(dir, "dist"), Tag: lastRelease}
	}
	dir, err := guest.BuildOnce(cache, "release-"+lastRelease, func(dir string) error {
		const script = `git clone --quiet --no-checkout "$0" . && git checkout --quiet "$1"`
		if err := runIn(ctx, dir, "sh", "-c", script, root, lastRelease); err != nil {
			return err
		}
		return lastIn(dir).build(ctx)
	})
	all.Last = lastIn(dir)
	return all, err
}

func (r release) build(ctx context.Context) error {
	if err := runIn(ctx, r.Checkout, "make", "packages", "PACKAGE_ARCHS=amd64", "PACKAGE_DIR="+r.Dist); err != nil {
		return err
	}
	return runIn(ctx, r.Dist, "sh", "-c", "tar -xzf yc-node_*_linux_amd64.tar.gz")
}

// runIn passes on no variables from a make that runs these specs.
func runIn(ctx context.Context, dir, program string, args ...string) error {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "MAKEFLAGS=")
	return guest.RunOnHost(cmd)
}

// container follows the last stage of a program's Dockerfile. The first stage needs a
// registry, so the release's binary, which has the same flags, stands for its output.
func (r release) container(program string) guest.Container {
	GinkgoHelper()
	_, stage, found := strings.Cut(string(Must(os.ReadFile(filepath.Join(r.Checkout, "Dockerfile."+program)))), "\nFROM scratch\n")
	Expect(found).To(BeTrue(), "the image does not start from scratch")
	container := guest.Container{Name: registry + "/yc-node-" + program + ":" + r.Tag, Files: map[string]string{}}
	for line := range strings.Lines(strings.ReplaceAll(stage, "\\\n", " ")) {
		instruction, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
		switch instruction {
		case "COPY":
			words := strings.Fields(rest)
			container.Files[words[len(words)-1]] = r.source(words[len(words)-2])
		case "ENV":
			container.Config.Env = append(container.Config.Env, rest)
		case "USER":
			container.Config.User = rest
		case "ENTRYPOINT":
			Expect(json.Unmarshal([]byte(rest), &container.Config.Entrypoint)).To(Succeed())
		default:
			Expect(instruction).To(BeElementOf("ARG", "LABEL", "#", ""), "an instruction that is not followed here")
		}
	}
	return container
}

func (r release) source(path string) string {
	if program, isBuilt := strings.CutPrefix(path, "/out/"); isBuilt {
		return filepath.Join(r.Dist, program)
	}
	if filepath.IsAbs(path) {
		return path // The CA certificates.
	}
	return filepath.Join(r.Checkout, path)
}

// version is what a program of the release prints for --version.
func (r release) version(program string) string {
	GinkgoHelper()
	return string(Must(exec.CommandContext(context.Background(), filepath.Join(r.Dist, "yc-node-"+program), "--version").Output()))
}
