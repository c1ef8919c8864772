package guest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/yc-node/yc-node/test/harness"
)

// debianPackages are what a node has besides Kubernetes' own programs.
const debianPackages = "linux-image-cloud-amd64,systemd,systemd-sysv,udev,dbus,kmod,procps,iproute2,iptables,conntrack," +
	"containerd,runc,containernetworking-plugins,ca-certificates,openssl,sudo,apparmor"

// Packages' scripts call systemctl, which must not run outside a guest. They also
// build an initrd, which the cloud kernel does not need to find an NVMe disk.
const (
	divertScript = `for program in /bin/systemctl /usr/sbin/update-initramfs; do
		chroot "$1" dpkg-divert --local --no-rename --add "$program" && ln -s /bin/true "$1$program" || exit 1
	done`
	restoreScript = `rm "$1/bin/systemctl" && chroot "$1" dpkg-divert --local --rename --remove /bin/systemctl`
)

// rootFiles are laid over the packages' files.
//
//go:embed root
var rootFiles embed.FS

//go:embed disk.sh
var diskScript string

// Image is the folder of a kernel and a disk, which every guest starts from.
type Image string

func (i Image) kernel() string { return filepath.Join(string(i), "kernel") }
func (i Image) disk() string   { return filepath.Join(string(i), "disk") }

// Helper is the path of the static program test/guest/helper.
func (i Image) Helper() string { return filepath.Join(string(i), "helper") }

// BuildImage returns the image in a cache folder, and first builds what is missing or outdated.
// DEBIAN_MIRROR names another source of packages than deb.debian.org.
func BuildImage(ctx context.Context, cache string) (Image, error) {
	packages, err := BuildOnce(cache, "packages-"+digest(debianPackages, divertScript, restoreScript), func(dir string) error {
		return installPackages(ctx, dir)
	})
	if err != nil {
		return "", err
	}
	helper := filepath.Join(cache, "helper")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", helper, "github.com/yc-node/yc-node/test/guest/helper")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if err := RunOnHost(build); err != nil {
		return "", err
	}
	programs := []string{helper}
	for _, name := range []string{"kubelet", "kubeadm", "kube-proxy"} {
		path, err := harness.Tool(name)
		if err != nil {
			return "", err
		}
		programs = append(programs, path)
	}
	inputs, err := diskInputs(helper)
	if err != nil {
		return "", err
	}
	dir, err := BuildOnce(cache, "disk-"+digest(append(append(inputs, packages), programs...)...), func(dir string) error {
		return makeDisk(ctx, dir, packages, programs)
	})
	return Image(dir), err
}

func installPackages(ctx context.Context, dir string) error {
	mode := "unshare"
	if isRoot() {
		mode = "root"
	}
	archive, err := os.Create(filepath.Join(dir, "root.tar"))
	if err != nil {
		return err
	}
	defer archive.Close()
	cmd := exec.CommandContext(ctx, "mmdebstrap", "--mode="+mode, "--variant=apt", "--format=tar", "--keyring="+debianKeyring, "--include="+debianPackages,
		"--hook-dir=/usr/share/mmdebstrap/hooks/merged-usr", "--dpkgopt=force-unsafe-io", "--essential-hook="+divertScript, "--customize-hook="+restoreScript,
		"bookworm", "-", "deb "+cmp.Or(os.Getenv("DEBIAN_MIRROR"), "http://deb.debian.org/debian")+" bookworm main")
	cmd.Stdout = archive
	return RunOnHost(cmd)
}

// diskInputs returns the texts whose change outdates a disk.
func diskInputs(helper string) ([]string, error) {
	program, err := os.ReadFile(helper)
	if err != nil {
		return nil, err
	}
	inputs := []string{diskScript, string(program)}
	err = fs.WalkDir(rootFiles, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := rootFiles.ReadFile(path)
		inputs = append(inputs, path, string(content))
		return err
	})
	return inputs, err
}

func makeDisk(ctx context.Context, dir, packages string, programs []string) error {
	if err := os.CopyFS(filepath.Join(dir, "ours"), rootFiles); err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, "bash", append([]string{"-c", diskScript, "disk.sh", filepath.Join(packages, "root.tar")}, programs...)...)
	cmd.Dir = dir
	cmd.SysProcAttr = asRoot()
	return RunOnHost(cmd)
}

func digest(texts ...string) string {
	return fmt.Sprintf("%.6x", sha256.Sum256([]byte(strings.Join(texts, "\x00"))))
}
