package prunercmd_test

import (
	"encoding/json"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
)

// explain runs plan or doctor to its end, and checks that it wrote nothing.
func explain(command string, launch harness.Launch) *harness.Program {
	GinkgoHelper()
	launch.Command = command
	return s.RunReadOnly(func() *harness.Program { return s.LaunchPruner(launch) })
}

func withArgs(args ...string) harness.Launch { return harness.Launch{Args: args} }

// decode reads a command's whole output, and refuses a field that the spec does not know.
func decode[T any](pruner *harness.Program) (result T) {
	GinkgoHelper()
	decoder := json.NewDecoder(strings.NewReader(pruner.Stdout()))
	decoder.DisallowUnknownFields()
	Expect(decoder.Decode(&result)).To(Succeed(), pruner.Logs())
	Expect(decoder.More()).To(BeFalse())
	return result
}
