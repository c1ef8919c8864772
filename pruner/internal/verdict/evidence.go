package verdict

import (
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/noderole"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/inventory"
	"github.com/yc-node/yc-node/pkg/keys"
)

const (
	// maxLookupAge is how long a lookup counts as made "just before".
	maxLookupAge = 10 * time.Second
	// longestRetryDelay is the longest that a Node waits for another try.
	longestRetryDelay = 5 * time.Minute
	// conflictRetryDelay is the first wait after a Node changed under a write.
	conflictRetryDelay = 250 * time.Millisecond
)

// VMState is what trusted listings say of a Node's VM, where that calls for action.
type VMState int

// The states. A Node whose VM is Missing or Stopped is a suspect.
const (
	NotSuspect VMState = iota
	// Missing leads to deletion.
	Missing
	// Stopped leads to the out-of-service taint.
	Stopped
)

// Evidence is what one leader has seen of one suspect. All its times are by that
// leader's clock. The zero value is that of a Node that is no suspect.
type Evidence struct {
	State VMState
	// About is the VM that the State is about, and StoppedVM its ID if it is listed.
	About     listing.Identity
	StoppedVM string
	// Since is the first of the unbroken run of listings that show the State.
	Since time.Time

	kubelet kubeletEvidence
	// confirmedAt is when a direct lookup last confirmed the State, and leaseReread
	// whether the Lease has been read since.
	confirmedAt time.Time
	leaseReread bool

	retry retryState
	// Done is set once the Node is deleted or tainted.
	Done bool
}

// retryState follows lookups and writes that came to nothing.
type retryState struct {
	failures int
	// verdict stands until its Until.
	verdict Verdict
}

// AfterListings takes in a round of listings. One that shows another State, or is
// not trusted, ends the evidence.
func (e Evidence) AfterListings(rules Rules, listings *listing.Listings, node *Node, now time.Time) Evidence {
	withoutID := rules.prunesWithoutID(node)
	if node.Terminating || !withoutID && !listings.Covers(node.Identity) {
		return Evidence{}
	}
	next := Evidence{About: node.Identity}
	vm := rules.ListedVM(node, listings)
	if withoutID && vm == nil && !e.About.NamesVM() {
		// This silence may have to last hours, so a failed listing must not restart it.
		next.kubelet = e.kubelet
	}
	switch {
	case listings.Problem(node.Folder) != nil:
		return Evidence{kubelet: next.kubelet}
	case vm == nil:
		next.State = Missing
	case !withoutID && rules.OutOfServiceAfter > 0 && vm.Status == inventory.Stopped && !node.hasTaint(keys.TaintOutOfService):
		next.State = Stopped
		next.StoppedVM = vm.ID
	default:
		return Evidence{}
	}
	if e.State == next.State && e.About == next.About && e.StoppedVM == next.StoppedVM {
		return e
	}
	next.Since = now
	return next
}

// IsEmpty reports whether there is nothing to remember.
func (e Evidence) IsEmpty() bool { return e.State == NotSuspect && e.kubelet.readAt.IsZero() }

// AfterLease takes in a reading of the kubelet's Lease.
func (e Evidence) AfterLease(node *Node, lease Renewal, err error, now time.Time) Evidence {
	e.kubelet = e.kubelet.after(node, lease, err, now)
	e.leaseReread = err == nil
	return e
}

// LeaseReadAt is when the Lease was last read, or zero.
func (e Evidence) LeaseReadAt() time.Time { return e.kubelet.readAt }

// AfterLookup takes in a direct lookup. Only NotFound confirms that a VM is gone,
// and only STOPPED that it is off.
func (e Evidence) AfterLookup(rules Rules, listings *listing.Listings, vm inventory.VM, err error, now time.Time) Evidence {
	gone := errors.Is(err, inventory.ErrNotFound)
	stopped := err == nil && vm.Status == inventory.Stopped
	switch {
	case e.State == Missing && gone, e.State == Stopped && stopped:
		e.confirmedAt = now
		e.leaseReread = false
		if e.retry.verdict.Rule == RuleLookup {
			e.retry = retryState{}
		}
		return e
	case err != nil && !gone:
		return e.retryLater(rules.Interval, now, Verdict{Action: Wait, Rule: RuleLookup, Warning: reason.LookupFailed, Message: fmt.Sprintf(
			"The Node is left as it is, since %s cannot be looked up: %v", describeVM(e.About), err)})
	case err == nil && !listings.Lists(vm.FolderID):
		return e.retryLater(longestRetryDelay, now, Verdict{Action: Keep, Rule: RuleLookup, Warning: reason.VMInAnotherFolder, Message: fmt.Sprintf(
			"The VM %s is in folder %s, which the pruner does not list, so the Node is kept. Add that folder to --folder-id.", vm.ID, vm.FolderID)})
	}
	return e.retryLater(rules.Interval, now, Verdict{Action: Wait, Rule: RuleLookup,
		Message: "A direct lookup of the VM does not agree with the listing, which is probably out of date."})
}

func describeVM(id listing.Identity) string {
	if id.NamesVM() {
		return "the VM " + id.VM()
	}
	return "its VM"
}

// AfterConflict records that the Node changed before the write reached it.
func (e Evidence) AfterConflict(now time.Time) Evidence {
	return e.retryLater(conflictRetryDelay, now, Verdict{Action: Wait, Rule: RuleLastChecks,
		Message: "The Node changed at the last moment, so it is checked again."})
}

// AfterFailedWrite records a write that failed for any other reason.
func (e Evidence) AfterFailedWrite(rules Rules, err error, now time.Time) Evidence {
	return e.retryLater(rules.Interval, now, Verdict{Action: Wait, Rule: RuleLastChecks, Warning: reason.WriteFailed, Message: WriteFailure(err)})
}

// WriteFailure words a write that failed.
func WriteFailure(err error) string {
	return fmt.Sprintf("The pruner cannot write to the Node, and will try again. `yc-node-pruner doctor` checks its rights. The error: %v", err)
}

// retryLater discards the last lookup, and doubles the wait at each failure in a row.
func (e Evidence) retryLater(firstDelay time.Duration, now time.Time, verdict Verdict) Evidence {
	delay := min(firstDelay, longestRetryDelay) << min(e.retry.failures, 20)
	verdict.Until = now.Add(min(delay, longestRetryDelay))
	e.retry = retryState{failures: e.retry.failures + 1, verdict: verdict}
	e.confirmedAt = time.Time{}
	return e
}

// Failures is how many tries in a row have come to nothing.
func (e Evidence) Failures() int { return e.retry.failures }

// AssumeLongObserved stands in for the history that `plan` lacks: it takes the
// listings as having long been as they are, and trusts the Lease's renewTime. It is
// for explaining, never for acting.
func (e Evidence) AssumeLongObserved(now time.Time) Evidence {
	e.Since = time.Unix(0, 0)
	lease := e.kubelet.last.lease
	if e.kubelet.silentSince.IsZero() || !lease.At.Before(now) {
		return e
	}
	e.kubelet.silentSince = e.Since
	if lease.At.After(e.Since) {
		e.kubelet.silentSince = lease.At
	}
	return e
}

// WithoutHistory rewords a verdict that waits for the kubelet of a VM that is gone.
// One reading of the Lease cannot tell whether that kubelet has just died or lives on.
func (e Evidence) WithoutHistory(node *Node, v Verdict, now time.Time) Verdict {
	isGone := e.State == Missing && node.NamesVM() && !e.confirmedAt.IsZero()
	if !isGone || v.Rule != RuleKubeletSilent || v.Warning != "" || v.Until.IsZero() {
		return v
	}
	v.Until = time.Time{}
	v.Message = fmt.Sprintf("The VM is gone, but the kubelet renewed its Lease %s ago. If it has stopped, the Node will be deleted. "+
		"If it goes on, a new VM has probably reused the name: %s.",
		now.Sub(e.kubelet.silentSince).Truncate(time.Second), noderole.HowToReplace(node.Name, node.ControlPlane))
	return v
}
