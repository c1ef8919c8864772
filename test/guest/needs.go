package guest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
)

const (
	qemuProgram = "qemu-system-x86_64"
	tunDevice   = "/dev/net/tun"
	// debianKeyring signs the packages of the image.
	debianKeyring = "/usr/share/keyrings/debian-archive-keyring.gpg"
)

// CheckHost returns one error that names all that this machine lacks to run guests.
func CheckHost(ctx context.Context) error {
	var lacks []string
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" {
		lacks = append(lacks, "Linux on amd64")
	}
	if packages := missingPackages(); len(packages) > 0 {
		lacks = append(lacks, "these Debian or Ubuntu packages: "+strings.Join(packages, " "))
	}
	if !mayOpen(tunDevice) {
		lacks = append(lacks, "the right to read and write "+tunDevice)
	}
	probe := exec.CommandContext(ctx, "true")
	probe.SysProcAttr = newNamespaces()
	if probe.Run() != nil {
		lacks = append(lacks, "root, or else unprivileged user namespaces (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0)")
	}
	if len(lacks) == 0 {
		return nil
	}
	return fmt.Errorf("guests need what this machine lacks:\n  - %s", strings.Join(lacks, "\n  - "))
}

func missingPackages() []string {
	packageOf := map[string]string{qemuProgram: "qemu-system-x86", "mmdebstrap": "mmdebstrap", "mke2fs": "e2fsprogs", "ip": "iproute2", "openssl": "openssl"}
	if !isRoot() {
		// mmdebstrap then installs packages under the user's range in /etc/subuid.
		packageOf["newuidmap"] = "uidmap"
	}
	var missing []string
	for program, name := range packageOf {
		if _, err := exec.LookPath(program); err != nil {
			missing = append(missing, name)
		}
	}
	if _, err := os.Stat(debianKeyring); err != nil {
		missing = append(missing, "debian-archive-keyring")
	}
	slices.Sort(missing)
	return missing
}

func isRoot() bool { return os.Geteuid() == 0 }

func mayOpen(device string) bool {
	file, err := os.OpenFile(device, os.O_RDWR, 0)
	if err != nil {
		return false
	}
	return file.Close() == nil
}
