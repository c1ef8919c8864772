package guest

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// insideVariable marks the process that Isolate started.
const insideVariable = "YC_NODE_GUESTS_ISOLATED"

// IsIsolated reports whether this process was started by Isolate.
func IsIsolated() bool { return os.Getenv(insideVariable) != "" }

// Isolate runs this program again in a new network namespace, with more
// variables, and returns its exit code. Nothing can be downloaded there.
func Isolate(ctx context.Context, env ...string) (int, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, self, os.Args[1:]...)
	cmd.Env = append(append(os.Environ(), env...), insideVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = newNamespaces()
	// Pdeathsig fires when the thread that forked ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err = cmd.Run()
	if exit, exited := errors.AsType[*exec.ExitError](err); exited {
		return exit.ExitCode(), nil
	}
	return 0, err
}

func newNamespaces() *syscall.SysProcAttr {
	attributes := asRoot()
	attributes.Cloneflags |= syscall.CLONE_NEWNET
	return attributes
}

// asRoot makes a user's child the root of a user namespace.
func asRoot() *syscall.SysProcAttr {
	attributes := &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if !isRoot() {
		attributes.Cloneflags = syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	return attributes
}

// checkIsolation keeps a Network from changing the machine's own routes, or reaching past it.
func checkIsolation() error {
	if !IsIsolated() {
		return errors.New("guests run only in the network namespace that Isolate makes")
	}
	links, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, link := range links {
		// A kernel with tunnel modules gives each namespace devices that are down.
		if link.Flags&net.FlagUp != 0 && link.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("guests need a network namespace to themselves, and this one has %s", link.Name)
		}
	}
	return nil
}
