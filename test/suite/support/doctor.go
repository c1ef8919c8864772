package support

import (
	"encoding/json"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/yc-node/yc-node/test/harness"
)

// Findings returns those of one check in the JSON of a doctor that has finished, as "result: detail Fix: fix".
func Findings(doctor *harness.Program, check string) (findings []string) {
	GinkgoHelper()
	var report struct {
		Checks []struct{ Name, Result, Detail, Fix string }
	}
	Expect(json.Unmarshal([]byte(doctor.Stdout()), &report)).To(Succeed(), doctor.Logs())
	for _, found := range report.Checks {
		if found.Name == check {
			findings = append(findings, found.Result+": "+found.Detail+" Fix: "+found.Fix)
		}
	}
	return findings
}

// MatchFindings matches one finding for each regular expression, in any order, and no more.
func MatchFindings(patterns ...string) OmegaMatcher {
	matchers := make([]any, len(patterns))
	for i, pattern := range patterns {
		matchers[i] = MatchRegexp(pattern)
	}
	return ConsistOf(matchers...)
}

// KeyOf returns the variable that gives a program a new key of a service account.
func (s *Suite) KeyOf(account string) string {
	GinkgoHelper()
	return "YANDEX_CLOUD_SERVICE_ACCOUNT_JSON=" + string(Must(s.Cloud.IssueKey(account)).JSON)
}
