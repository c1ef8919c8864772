//go:build e2e

// Package e2e_test follows the manual on real nodes, which are QEMU guests that the fake
// cloud starts and stops. Each labeled story has a cluster of its own. Run it with `make e2e`.
package e2e_test

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/guest"
)

const (
	// patience is for emulated guests on a busy machine. Only a failure waits so long.
	patience = 15 * time.Minute
	// builtVariable carries the builds into the network namespace, where nothing can be downloaded.
	builtVariable = "YC_NODE_E2E_BUILT"
)

var built builds

func TestE2E(t *testing.T) {
	if !guest.IsIsolated() {
		buildAndIsolate(t)
		return
	}
	if err := json.Unmarshal([]byte(os.Getenv(builtVariable)), &built); err != nil {
		t.Fatal(err)
	}
	RegisterFailHandler(Fail)
	SetDefaultEventuallyTimeout(patience)
	SetDefaultEventuallyPollingInterval(time.Second)
	SetDefaultConsistentlyPollingInterval(time.Second)
	RunSpecs(t, "End to end")
}

func buildAndIsolate(t *testing.T) {
	if err := guest.CheckHost(t.Context()); err != nil {
		t.Fatal(err)
	}
	config, _ := GinkgoConfiguration()
	all, err := buildAll(t.Context(), t.TempDir(), Label("upgrade").MatchesLabelFilter(config.LabelFilter))
	if err != nil {
		t.Fatal(err)
	}
	text, err := json.Marshal(all)
	if err != nil {
		t.Fatal(err)
	}
	if code, err := guest.Isolate(t.Context(), builtVariable+"="+string(text)); code != 0 || err != nil {
		t.Fatalf("the stories ended with the code %d, and the error %v", code, err)
	}
}
