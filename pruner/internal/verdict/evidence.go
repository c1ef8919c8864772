package verdict

import (
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

const (
	// lookupLife is how long a lookup counts as made "just before".
	lookupLife = 10 * time.Second
	// longestSetback is the longest that a Node waits for another try.
	longestSetback = 5 * time.Minute
	// conflictSetback is the first wait after a Node changed under a write.
	conflictSetback = 250 * time.Millisecond
)

// Charge is what a Node is suspected of.
type Charge int

// The charges.
const (
	// NoCharge is for a Node that is no suspect.
	NoCharge Charge = iota
	// Missing leads to deletion.
	Missing
	// Stopped leads to the out-of-service taint.
	Stopped
)

// Evidence is what one leader has seen of one suspect. All its times are by that
// leader's clock. The zero value is that of a Node that is no suspect.
type Evidence struct {
	Charge Charge
	// About is the VM that the charge is about, and StoppedVM its ID if it is listed.
	About     Identity
	StoppedVM string
	// Since is the first of the unbroken run of listings that bear the charge out.
	Since time.Time

	// renewed and reported are the kubelet's last signs of life, which are only
	// ever compared: its clock may be wrong.
	renewed  Renewal
	reported int64
	// silentSince is zero while the kubelet is not known to be silent.
	silentSince, heardAt time.Time
	leaseFault           error

	// lookedUp is when a direct lookup last bore the charge out, and rechecked
	// whether the Lease has been read since.
	lookedUp  time.Time
	rechecked bool

	setback setback
	// done is set once the Node is deleted or tainted.
	done bool
}

// Renewal is a Lease's renewTime. The zero value stands for no Lease.
type Renewal struct {
	Exists bool
	At     time.Time
}

// setback is a lookup or a write that did not go as the charge needs.
type setback struct {
	count   int
	until   time.Time
	rule    Rule
	reason  reason.Reason
	message string
}

// AfterSurvey is rule 4: a listing that does not bear the charge out, or is not
// believed, ends the evidence.
func (e Evidence) AfterSurvey(rules Rules, survey *Survey, node *Node, now time.Time) Evidence {
	if !survey.covers(node) || survey.doubtAbout(node) != nil || node.Terminating || node.tainted(keys.TaintUninitialized) {
		return Evidence{}
	}
	next := Evidence{Charge: Missing, About: node.Identity, Since: now}
	if vm := survey.VM(node); vm != nil {
		if rules.OutOfServiceAfter == 0 || vm.Status != inventory.Stopped || node.tainted(keys.TaintOutOfService) {
			return Evidence{}
		}
		next.Charge, next.StoppedVM = Stopped, vm.ID
	}
	if e.Charge == next.Charge && e.About == next.About && e.StoppedVM == next.StoppedVM {
		return e
	}
	return next
}

// AfterLease is rule 5: any sign of life, or a failed read, restarts the silence.
func (e Evidence) AfterLease(node *Node, renewed Renewal, err error, now time.Time) Evidence {
	if e.leaseFault = err; err != nil {
		e.silentSince, e.rechecked = time.Time{}, false
		return e
	}
	changed := renewed.Exists != e.renewed.Exists || !renewed.At.Equal(e.renewed.At) || e.reportedAnew(node)
	switch {
	case !renewed.Exists && node.Ready:
		e.silentSince = time.Time{}
	case e.silentSince.IsZero():
		e.silentSince = now
	case changed:
		e.silentSince, e.heardAt = now, now
	}
	e.renewed, e.reported, e.rechecked = renewed, node.Reported, true
	return e
}

// reportedAnew notices a kubelet that has posted a status and not yet its Lease.
func (e Evidence) reportedAnew(node *Node) bool {
	return node.Reported != 0 && node.Reported != e.reported
}

// AfterLookup is rule 6: only NotFound shows that a VM is gone, and only STOPPED
// that it is off.
func (e Evidence) AfterLookup(rules Rules, survey *Survey, vm inventory.VM, err error, now time.Time) Evidence {
	gone := errors.Is(err, inventory.ErrNotFound)
	switch {
	case e.Charge == Missing && gone, e.Charge == Stopped && err == nil && vm.Status == inventory.Stopped:
		e.lookedUp, e.rechecked = now, false
		if e.setback.rule == RuleLookup {
			e.setback = setback{}
		}
		return e
	case err != nil && !gone:
		return e.setBack(rules.Interval, now, RuleLookup, reason.LookupFailed,
			fmt.Sprintf("The Node is left as it is, since the VM %s cannot be looked up: %v", e.About.VM(), err))
	case err == nil && !survey.lists(vm.FolderID):
		return e.setBack(longestSetback, now, RuleLookup, reason.VMInAnotherFolder, fmt.Sprintf(
			"The VM %s is in folder %s, which the pruner does not list, so the Node is kept. Add that folder to --folder-id.", vm.ID, vm.FolderID))
	}
	return e.setBack(rules.Interval, now, RuleLookup, "", "A direct lookup of the VM does not agree with the listing, which is probably behind.")
}

// AfterWrite records a deletion or an out-of-service taint that was made.
func (e Evidence) AfterWrite() Evidence {
	e.done = true
	return e
}

// AfterConflict records that the Node changed before the write reached it.
func (e Evidence) AfterConflict(now time.Time) Evidence {
	return e.setBack(conflictSetback, now, RuleUnchanged, "", "The Node changed at the last moment, so it is judged again.")
}

// AfterFailedWrite records a write that failed for any other reason.
func (e Evidence) AfterFailedWrite(rules Rules, err error, now time.Time) Evidence {
	return e.setBack(rules.Interval, now, RuleUnchanged, reason.WriteFailed, WriteFailure(err))
}

// WriteFailure words a write to a Node that failed.
func WriteFailure(err error) string {
	return fmt.Sprintf("The pruner cannot write to the Node, and will try again. `yc-node-pruner doctor` checks its rights. The error: %v", err)
}

// setBack spends the lookup, and doubles the wait at each setback in a row.
func (e Evidence) setBack(first time.Duration, now time.Time, rule Rule, why reason.Reason, message string) Evidence {
	wait := min(min(first, longestSetback)<<min(e.setback.count, 20), longestSetback)
	e.setback, e.lookedUp = setback{e.setback.count + 1, now.Add(wait), rule, why, message}, time.Time{}
	return e
}

// Setbacks is how many tries in a row have come to nothing.
func (e Evidence) Setbacks() int { return e.setback.count }

// Presumed stands in for a history, where there is none: it takes the listings
// as having long been as they are, and the Lease's renewTime at its word. It is
// for explaining, never for acting.
func (e Evidence) Presumed(now time.Time) Evidence {
	e.Since = time.Unix(0, 0)
	if !e.silentSince.IsZero() && e.renewed.At.Before(now) {
		e.silentSince = e.Since
		if e.renewed.Exists && e.renewed.At.After(e.Since) {
			e.silentSince = e.renewed.At
		}
	}
	return e
}
