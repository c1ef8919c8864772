package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/reason"
)

const (
	// maxPerReason keeps a list of typos from becoming a flood of Events.
	maxPerReason = 20
	// maxAnnotationBytes is the API server's limit on all of an object's annotations.
	maxAnnotationBytes = 256 << 10
	// spareAnnotationBytes are left free by declared annotations, for the agent's own and others'.
	spareAnnotationBytes = 8 << 10
)

// draft is a Plan in the making. The rules edit a copy of the Node through it,
// one key at a time, so what is others' is never touched (rule 6).
type draft struct {
	Plan
	in Input
	// incomplete is set once something that must precede the first pod is missing.
	incomplete bool
}

func (d *draft) warn(why reason.Reason, format string, args ...any) {
	same := 0
	for _, warning := range d.Warnings {
		if warning.Reason == why {
			same++
		}
	}
	if same < maxPerReason {
		d.Warnings = append(d.Warnings, reason.Notice{Reason: why, About: reason.Node(d.Want.Name, d.Want.UID), Message: fmt.Sprintf(format, args...)})
	}
}

// add puts a change in the plan, if it may be made.
func (d *draft) add(c Change) bool {
	if !d.mayMake(c) {
		return false
	}
	d.Changes = append(d.Changes, c)
	return true
}

// mayMake is false for a change that is postponed, and, with a Warning, for one that was refused.
func (d *draft) mayMake(c Change) bool {
	if d.in.Postponed[c.ChangeID] {
		return false
	}
	refusal, refused := d.in.Refused[c.ChangeID]
	if !refused {
		return true
	}
	const fix = "If the admission policy refused it, add the key to the chart value allowedKeys."
	switch {
	case c.Field == Condition:
		d.warn(reason.WriteFailed, "The %s was refused. Other changes are still made. Look for an admission policy or webhook on nodes/status. The API server said: %s",
			c.Target(), refusal)
	case c.Remove:
		d.warn(reason.RemovalRefused, "The %s stays, since its removal was refused. %s The API server said: %s", c.Target(), fix, refusal)
	case c.Field == Taint:
		d.warn(reason.TaintNotApplied, "The %s from %s was refused.%s %s The API server said: %s", c.Target(), c.Source, d.staysUninitialized(), fix, refusal)
	default:
		d.warn(reason.DeclarationSkipped, "Skipped the %s from %s, which was refused. %s The API server said: %s", c.Target(), c.Source, fix, refusal)
	}
	return false
}

// staysUninitialized is a sentence for a Warning that keeps a new Node waiting.
func (d *draft) staysUninitialized() string {
	if Uninitialized(d.in.Node) {
		return " The Node stays uninitialized until that is fixed."
	}
	return ""
}

// get returns the value of a label, annotation or taint.
func (d *draft) get(field Field, key string) (value string, exists bool) {
	if field != Taint {
		value, exists = d.pairs(field)[key]
		return value, exists
	}
	i := taintIndex(d.Want.Spec.Taints, key)
	if i < 0 {
		return "", false
	}
	return d.Want.Spec.Taints[i].Value, true
}

func (d *draft) has(field Field, key string) bool {
	_, exists := d.get(field, key)
	return exists
}

func (d *draft) pairs(field Field) map[string]string {
	if field == Label {
		return d.Want.Labels
	}
	return d.Want.Annotations
}

// edit makes a change to a label, annotation or taint, if it is needed. It
// reports whether the Node will then be as the change asks.
func (d *draft) edit(c Change) bool {
	was, exists := d.get(c.Field, c.Key)
	if c.alreadyApplied(was, exists) {
		return true
	}
	c.Was = was
	if !d.hasRoomFor(c) {
		d.warn(reason.DeclarationSkipped, "Skipped the %s from %s: a Node's annotations are limited to 256 KiB in all. Shorten or remove some.", c.Target(), c.Source)
		return false
	}
	if !d.add(c) {
		return false
	}
	switch {
	case c.Field == Taint:
		d.Want.Spec.Taints = EditTaints(d.Want.Spec.Taints, c.ChangeID)
	case c.Remove:
		delete(d.pairs(c.Field), c.Key)
	case c.Field == Label:
		metav1.SetMetaDataLabel(&d.Want.ObjectMeta, c.Key, c.Value)
	default:
		metav1.SetMetaDataAnnotation(&d.Want.ObjectMeta, c.Key, c.Value)
	}
	return true
}

// hasRoomFor is false for an annotation that would take the Node past the API server's limit.
func (d *draft) hasRoomFor(c Change) bool {
	if c.Field != Annotation || c.Remove {
		return true
	}
	size := len(c.Key) + len(c.Value)
	for key, value := range d.Want.Annotations {
		if key != c.Key {
			size += len(key) + len(value)
		}
	}
	if c.Importance == Optional {
		size += spareAnnotationBytes
	}
	return size <= maxAnnotationBytes
}

// require makes a change without which the Node is not complete.
func (d *draft) require(c Change) {
	done := d.edit(c)
	// A Node whose annotations are full still runs pods well, so it is not kept waiting.
	if !done && d.hasRoomFor(c) {
		d.incomplete = true
	}
}

// condition sets one of our conditions. It is absent until it is first true.
func (d *draft) condition(kind corev1.NodeConditionType, status corev1.ConditionStatus, why reason.Reason, message, source string) {
	conditions := d.Want.Status.Conditions
	i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == kind })
	was := corev1.NodeCondition{Status: corev1.ConditionFalse}
	if i >= 0 {
		was = conditions[i]
	}
	// The message of a false condition is not worth a write.
	if was.Status == status && (status == corev1.ConditionFalse || was.Message == message) {
		return
	}

	now := metav1.NewTime(d.in.Now)
	next := corev1.NodeCondition{Type: kind, Status: status, Reason: string(why), Message: message, LastHeartbeatTime: now, LastTransitionTime: now}
	if was.Status == status {
		next.LastTransitionTime = was.LastTransitionTime
	}
	change := refusable(set(Condition, string(kind), fmt.Sprintf("%s: %s", status, message), source))
	change.Condition = next
	if i >= 0 {
		change.Was = string(was.Status)
	}
	if !d.add(change) {
		return
	}
	if i >= 0 {
		conditions[i] = next
	} else {
		d.Want.Status.Conditions = append(d.Want.Status.Conditions, next)
	}
}
