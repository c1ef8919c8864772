package explain

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/yc-node/yc-node/internal/central"
	"github.com/yc-node/yc-node/pruner/internal/loop"
	"github.com/yc-node/yc-node/pruner/internal/verdict"

	"github.com/yc-node/yc-node/internal/reason"
)

// leadersFindings returns what the leader has published. It is nil if there is nothing,
// and if the plan is for other settings than the leader's.
func leadersFindings(leader central.Leader) *loop.Findings {
	var findings *loop.Findings
	if len(leader.Differences) > 0 || json.Unmarshal(leader.Details, &findings) != nil {
		return nil
	}
	return findings
}

// deferToLeader puts the leader's verdict in place of ours. Ours assumes a history,
// and rests on our own credentials.
func deferToLeader(outcome loop.Outcome, findings *loop.Findings) (_ loop.Outcome, isLeaders bool) {
	if findings == nil {
		return outcome, false
	}
	finding, isSuspect := findings.Suspects[outcome.Node.UID]
	problem, isUntrusted := leadersProblem(outcome.Node, findings)
	// From this rule on, our listing shows the VM as missing or stopped.
	isOurSuspect := outcome.Verdict.Rule > verdict.RuleVMMissing && (outcome.Verdict.Action != verdict.Keep || outcome.Verdict.Warning != "")
	switch {
	case isSuspect:
	case isOurSuspect && isUntrusted:
		finding = loop.Finding{Action: verdict.Keep, Rule: verdict.RuleTrustedListing, Warning: problem.Reason, Message: problem.Message}
	case isOurSuspect && findings.Omitted == 0:
		finding = loop.Finding{Action: verdict.Wait, Rule: verdict.RuleVMMissing, Message: "The leader has not yet seen this in a listing. Its wait starts when it does."}
	default:
		return outcome, false
	}
	outcome.Verdict = verdict.Verdict{Action: finding.Action, Rule: finding.Rule, Warning: finding.Warning, Message: finding.Message, Until: finding.Until}
	outcome.Changes = slices.DeleteFunc(outcome.Changes, func(change reason.Notice) bool {
		return change.Reason == reason.NodeDeleted || change.Reason == reason.OutOfServiceTaintAdded
	})
	return outcome, true
}

// leadersProblem returns why the leader trusts no listing of a Node's folder. A Node
// that records no folder may be in any.
func leadersProblem(node *verdict.Node, findings *loop.Findings) (reason.Notice, bool) {
	for _, folder := range slices.Sorted(maps.Keys(findings.Untrusted)) {
		if node.Folder == "" || node.Folder == folder {
			return findings.Untrusted[folder], true
		}
	}
	return reason.Notice{}, false
}
