package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yc-node/yc-node/test/harness"
)

// peakResident is the most memory that a process has held, in bytes.
func peakResident(p *harness.Process) (float64, error) {
	return procKiB(fmt.Sprintf("/proc/%d/status", p.PID()), "VmHWM")
}

// cpuTime reads the process's CPU clock, since /proc counts in ticks of 10 ms.
func cpuTime(p *harness.Process) (time.Duration, error) {
	// The ID that clock_getcpuclockid(3) would give.
	const schedulerClock = 2
	var spent unix.Timespec
	if err := unix.ClockGettime(int32(^p.PID()<<3|schedulerClock), &spent); err != nil {
		return 0, fmt.Errorf("reading the CPU time of %s: %w", p, err)
	}
	return time.Duration(spent.Nano()), nil
}

// cpuMeter starts to measure a process. read gives the mean since then, in millicores.
func cpuMeter(p *harness.Process) (read func() (float64, error), err error) {
	began := time.Now()
	before, err := cpuTime(p)
	return func() (float64, error) {
		after, err := cpuTime(p)
		return 1000 * float64(after-before) / float64(time.Since(began)), err
	}, err
}

// procKiB returns a field that is given in kB, in bytes.
func procKiB(path, name string) (float64, error) {
	text, err := procField(path, name)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseFloat(strings.TrimSuffix(text, " kB"), 64)
	return kib * 1024, err
}

func procField(path, name string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(content)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s", path, name)
}
