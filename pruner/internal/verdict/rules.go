package verdict

import (
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
	"github.com/yc-node/yc-node/pkg/providerid"
)

// Rules are the operator's settings.
type Rules struct {
	Interval, GracePeriod, MinNodeAge time.Duration
	// OutOfServiceAfter is 0 where that taint is off.
	OutOfServiceAfter time.Duration
	// UninitializedAfter is how long a Node may stay uninitialized without a Warning.
	UninitializedAfter time.Duration
	// MaxDeletions is nil for the default, which grows with the cluster.
	MaxDeletions     *int
	TrustEmptyFolder bool
}

// Rule is one of the rules of docs/how-it-works.md, by its number there.
type Rule int

// The rules. A Node is deleted only when all of them allow it.
const (
	RuleOurs Rule = iota + 1
	RuleUnprotected
	RuleBelievable
	RuleMissing
	RuleSilent
	RuleLookup
	RuleUnchanged
)

// Action is what a verdict asks for.
type Action string

// The actions. LookUp and Recheck ask for evidence, and then another verdict.
const (
	Keep         Action = "keep"
	Wait         Action = "wait"
	LookUp       Action = "look-up"
	Recheck      Action = "recheck"
	Delete       Action = "delete"
	OutOfService Action = "out-of-service"
)

// Case is everything that a verdict rests on.
type Case struct {
	Rules    Rules
	Node     *Node
	Survey   *Survey
	Evidence Evidence
	Now      time.Time
	Pause    Pause
	// BudgetFree is when the budget for the evidence's charge next has room.
	BudgetFree time.Time
}

// Pause is the operator's switch, or the failure to read it.
type Pause struct {
	On  bool
	Err error
}

// Holds takes a pause that cannot be read as one that is on.
func (p Pause) Holds() bool { return p.On || p.Err != nil }

// Verdict is a decision, with the rule that made it.
type Verdict struct {
	Action  Action
	Rule    Rule
	Message string
	// Warning, if set, is the reason under which a person must hear the Message.
	Warning reason.Reason
	// Doubt is set where a listing's fault is what keeps the Node.
	Doubt *Doubt
	// Until, if set, is when time alone changes the verdict.
	Until time.Time
}

// Due reports whether the verdict asks for anything but patience.
func (v Verdict) Due() bool { return v.Action != Keep && v.Action != Wait }

// Judge applies the rules in turn. The first that does not hold gives the verdict.
func Judge(c Case) Verdict {
	for _, rule := range [...]func(Case) (Verdict, bool){
		Case.ours, Case.suspected, Case.unprotected, Case.believable, Case.lasting, Case.silent, Case.allowed, Case.confirmed,
	} {
		if verdict, holds := rule(c); !holds {
			return verdict
		}
	}
	if c.Evidence.Charge == Stopped {
		return Verdict{Action: OutOfService, Rule: RuleUnchanged, Message: fmt.Sprintf(
			"The VM %s has been STOPPED, and its kubelet silent, for %s, and a direct lookup confirms it.", c.Evidence.StoppedVM, c.wait())}
	}
	return Verdict{Action: Delete, Rule: RuleUnchanged, Message: fmt.Sprintf(
		"The VM %s has been missing from every listing, and its kubelet silent, for %s, and a direct lookup does not find it.", c.Node.VM(), c.wait())}
}

func keep(rule Rule, message string) (Verdict, bool) {
	return Verdict{Action: Keep, Rule: rule, Message: message}, false
}

func waitUntil(until time.Time, rule Rule, warning reason.Reason, message string) (Verdict, bool) {
	return Verdict{Action: Wait, Rule: rule, Message: message, Warning: warning, Until: until}, false
}

// wait is how long the charge and the silence must last.
func (c Case) wait() time.Duration {
	if c.Evidence.Charge == Stopped {
		return c.Rules.OutOfServiceAfter
	}
	return c.Rules.GracePeriod
}

// ours is rule 1.
func (c Case) ours() (Verdict, bool) {
	node := c.Node
	foreign := errors.Is(node.IDFault, providerid.ErrForeign)
	switch {
	case foreign && node.HasProviderID:
		return keep(RuleOurs, "The Node is another provider's.")
	case node.tainted(keys.TaintUninitialized):
		return c.uninitialized(), false
	case foreign:
		return keep(RuleOurs, "The Node has no providerID.")
	case node.IDFault != nil:
		return Verdict{Action: Keep, Rule: RuleOurs, Warning: reason.ProviderIDInvalid, Message: fmt.Sprintf(
			"The pruner ignores this Node, since its %v. Correct the kubelet's --provider-id, delete the Node and restart the kubelet.", node.IDFault)}, false
	case !c.Survey.covers(node) && node.Ready && node.tainted(keys.TaintShutdown):
		// A VM is stopped to be moved, so it leaves with the taint.
		return Verdict{Action: Keep, Rule: RuleOurs, Warning: reason.VMInAnotherFolder, Message: fmt.Sprintf(
			"The Node is Ready, but keeps the shutdown taint, since the pruner does not list its folder %.64s. Add that folder to --folder-id, "+
				"or run `kubectl taint node %s %s-`.", node.Folder, node.Name, keys.TaintShutdown)}, false
	case !c.Survey.covers(node):
		return keep(RuleOurs, "The Node's folder is not one that --folder-id lists.")
	}
	return Verdict{}, true
}

// uninitialized speaks for an agent that never started, and so cannot.
func (c Case) uninitialized() Verdict {
	if due := c.Node.Created.Add(c.Rules.UninitializedAfter); c.Now.Before(due) {
		return Verdict{Action: Keep, Rule: RuleOurs, Message: "The Node is not initialized yet.", Until: due}
	}
	return Verdict{Action: Keep, Rule: RuleOurs, Warning: reason.NodeUninitialized, Message: fmt.Sprintf(
		"The Node is still uninitialized, over %s after it registered. Check that yc-node-agent runs on it, and run `yc-node-agent doctor` there. "+
			"If its VM is gone, delete the Node yourself: the pruner never does.", c.Rules.UninitializedAfter)}
}

// suspected is the plain case of rule 4: the listing shows the VM.
func (c Case) suspected() (Verdict, bool) {
	if c.Evidence.done || c.Node.Terminating {
		return keep(RuleUnchanged, "The Node has been dealt with.")
	}
	if c.Survey.VM(c.Node) != nil && (c.Evidence.Charge != Stopped || c.Node.tainted(keys.TaintOutOfService)) {
		return keep(RuleMissing, "The listing shows the VM.")
	}
	return Verdict{}, true
}

// unprotected is rule 2.
func (c Case) unprotected() (Verdict, bool) {
	if c.Node.Protected {
		return keep(RuleUnprotected, "The Node has the annotation "+keys.AnnotationProtect+".")
	}
	if grown := c.Node.Created.Add(c.Rules.MinNodeAge); c.Rules.MinNodeAge > 0 && c.Now.Before(grown) {
		return waitUntil(grown, RuleUnprotected, "", "The Node is younger than --min-node-age.")
	}
	return Verdict{}, true
}

// believable is rule 3, which NewSurvey has worked out.
func (c Case) believable() (Verdict, bool) {
	if doubt := c.Survey.doubtAbout(c.Node); doubt != nil {
		return Verdict{Action: Keep, Rule: RuleBelievable, Message: doubt.Message, Doubt: doubt}, false
	}
	return Verdict{}, true
}

// lasting is rule 4.
func (c Case) lasting() (Verdict, bool) {
	e := c.Evidence
	if e.Charge == NoCharge || e.About != c.Node.Identity {
		return waitUntil(time.Time{}, RuleMissing, "", "The Node is newer than the last listing.")
	}
	if due := e.Since.Add(c.wait()); c.Now.Before(due) {
		return waitUntil(due, RuleMissing, "", "The VM has not been missing or stopped for long enough.")
	}
	// What a lookup found stands until it is time for the next, whatever the kubelet does.
	if s := e.setback; c.Now.Before(s.until) {
		verdict, _ := waitUntil(s.until, s.rule, s.reason, s.message)
		if s.reason == reason.VMInAnotherFolder {
			verdict.Action = Keep
		}
		return verdict, false
	}
	return Verdict{}, true
}

// silent is rule 5.
func (c Case) silent() (Verdict, bool) {
	e := c.Evidence
	due := e.silentSince.Add(c.wait())
	switch {
	case e.leaseFault != nil:
		return waitUntil(time.Time{}, RuleSilent, reason.LeaseUnreadable, fmt.Sprintf(
			"The Node is left as it is, since its kubelet's Lease cannot be read. The pruner needs to get leases in kube-node-lease. The error: %v", e.leaseFault))
	case e.silentSince.IsZero() || !e.renewed.Exists && c.Node.Ready:
		return waitUntil(time.Time{}, RuleSilent, "", "The Node is Ready and has no Lease, so its kubelet counts as alive.")
	case e.reportedAnew(c.Node):
		return waitUntil(time.Time{}, RuleSilent, "", "The kubelet has just posted a status.")
	case !c.Now.Before(due):
		return Verdict{}, true
	case e.Charge == Stopped || e.heardAt.Before(e.Since.Add(c.wait())):
		return waitUntil(due, RuleSilent, "", fmt.Sprintf(
			"The kubelet has been silent for only %s of %s. A live kubelet keeps its Node.", c.Now.Sub(e.silentSince).Truncate(time.Second), c.wait()))
	case e.lookedUp.IsZero():
		// The VM may only have moved, and a Warning must not say that it is gone.
		return Verdict{Action: LookUp, Rule: RuleSilent}, false
	}
	return waitUntil(due, RuleSilent, reason.KubeletAliveWithoutVM, fmt.Sprintf(
		"The VM %s is gone, but a kubelet still renews this Node's Lease, so the Node is kept. A new VM has probably reused the name: "+
			"run `kubectl delete node %s` and restart that kubelet.", c.Node.VM(), c.Node.Name))
}

// allowed is the first half of rule 7. It precedes the lookup, to waste none.
func (c Case) allowed() (Verdict, bool) {
	if c.Pause.Holds() {
		why := "pruning is paused. To resume, run `kubectl annotate namespace kube-system " + keys.AnnotationPause + "-`."
		if c.Pause.Err != nil {
			why = fmt.Sprintf("the pruner cannot tell whether it is paused. It needs to get the namespace kube-system. The error: %v", c.Pause.Err)
		}
		return waitUntil(time.Time{}, RuleUnchanged, reason.PruningPaused, "The Node is due, but "+why)
	}
	if c.Now.Before(c.BudgetFree) {
		return waitUntil(c.BudgetFree, RuleUnchanged, reason.BudgetExhausted,
			"The Node is due, and waits its turn: this minute's budget is spent. If so many VMs are meant to go, raise --max-deletions.")
	}
	return Verdict{}, true
}

// confirmed is rule 6, and then rule 7's last reading of the Lease. The writer
// adds the preconditions.
func (c Case) confirmed() (Verdict, bool) {
	if c.Evidence.lookedUp.IsZero() || c.Now.Sub(c.Evidence.lookedUp) > lookupLife || c.Evidence.lookedUp.Before(c.Evidence.silentSince.Add(c.wait())) {
		return Verdict{Action: LookUp, Rule: RuleLookup}, false
	}
	if !c.Evidence.rechecked {
		return Verdict{Action: Recheck, Rule: RuleUnchanged}, false
	}
	return Verdict{}, true
}
