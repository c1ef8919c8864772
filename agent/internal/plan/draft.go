package plan

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/yc-node/yc-node/internal/reason"
)

// maxPerReason keeps a list of typos from becoming a flood of Events.
const maxPerReason = 20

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
		d.Warnings = append(d.Warnings, reason.Notice{Reason: why, Node: d.Want.Name, UID: d.Want.UID, Message: fmt.Sprintf(format, args...)})
	}
}

// admit adds a change to the plan, unless it is held or was refused.
func (d *draft) admit(c Change) bool {
	if d.in.Held[c.ChangeID] {
		return false
	}
	refusal, refused := d.in.Refused[c.ChangeID]
	const fix = "If the admission policy refused it, add the key to the chart value allowedKeys."
	switch {
	case !refused:
		d.Changes = append(d.Changes, c)
	case c.Remove:
		d.warn(reason.RemovalRefused, "The %s stays, since its removal was refused. %s The API server said: %s", c.Target(), fix, refusal)
	case c.Field == Taint:
		d.incomplete = true
		d.warn(reason.TaintNotApplied, "The %s from %s was refused.%s %s The API server said: %s", c.Target(), c.Source, d.holdNote(), fix, refusal)
	default:
		d.warn(reason.DeclarationSkipped, "Skipped the %s from %s, which was refused. %s The API server said: %s", c.Target(), c.Source, fix, refusal)
	}
	return !refused
}

func (d *draft) holdNote() string {
	if Uninitialized(d.in.Node) {
		return " The Node stays uninitialized until that is mended."
	}
	return ""
}

// get returns the value of a label, annotation or taint.
func (d *draft) get(field Field, key string) (string, bool) {
	if field != Taint {
		value, ok := (*d.pairs(field))[key]
		return value, ok
	}
	if i := d.taintIndex(key); i >= 0 {
		return d.Want.Spec.Taints[i].Value, true
	}
	return "", false
}

func (d *draft) has(field Field, key string) bool {
	_, ok := d.get(field, key)
	return ok
}

// edit makes a change to a label, annotation or taint, if it is needed. It
// reports whether the Node will then be as the change asks.
func (d *draft) edit(c Change) bool {
	was, had := d.get(c.Field, c.Key)
	if had != c.Remove && (c.Remove || was == c.Value) {
		return true
	}
	if c.Was = was; !d.admit(c) {
		return false
	}
	if c.Field == Taint {
		d.editTaint(c.ChangeID)
		return true
	}
	pairs := d.pairs(c.Field)
	if *pairs == nil {
		*pairs = map[string]string{}
	}
	if c.Remove {
		delete(*pairs, c.Key)
	} else {
		(*pairs)[c.Key] = c.Value
	}
	return true
}

func (d *draft) editTaint(c ChangeID) {
	taints := &d.Want.Spec.Taints
	switch i := d.taintIndex(c.Key); {
	case c.Remove:
		*taints = slices.Delete(*taints, i, i+1)
	case i >= 0:
		(*taints)[i].Value = c.Value
	default:
		taint := parseTaintID(c.Key)
		taint.Value = c.Value
		*taints = append(*taints, taint)
	}
}

// require makes a change without which the Node is not complete.
func (d *draft) require(c Change) {
	if !d.edit(c) {
		d.incomplete = true
	}
}

func set(field Field, key, value, source string) Change {
	return Change{ChangeID: ChangeID{Field: field, Key: key, Value: value}, Source: source}
}

func remove(field Field, key, source string) Change {
	return Change{ChangeID: ChangeID{Field: field, Key: key, Remove: true}, Source: source}
}

func optional(c Change) Change {
	c.Optional = true
	return c
}

// condition sets one of our conditions. It is absent until it is first true.
func (d *draft) condition(kind string, holds bool, why reason.Reason, message, source string) {
	next := corev1.NodeCondition{Type: corev1.NodeConditionType(kind), Status: corev1.ConditionFalse, Reason: string(why), Message: message}
	if holds {
		next.Status = corev1.ConditionTrue
	}
	var was corev1.NodeCondition
	conditions := &d.Want.Status.Conditions
	i := slices.IndexFunc(*conditions, func(c corev1.NodeCondition) bool { return c.Type == next.Type })
	if i >= 0 {
		was = (*conditions)[i]
	}
	if !holds && (i < 0 || was.Status == next.Status) || was.Status == next.Status && was.Message == message {
		return
	}
	change := set(Condition, kind, string(next.Status)+": "+message, source)
	if change.Was, change.Reason = string(was.Status), why; !d.admit(change) {
		return
	}
	next.LastHeartbeatTime, next.LastTransitionTime = metav1.NewTime(d.in.Now), metav1.NewTime(d.in.Now)
	if was.Status == next.Status {
		next.LastTransitionTime = was.LastTransitionTime
	}
	if i < 0 {
		*conditions = append(*conditions, next)
	} else {
		(*conditions)[i] = next
	}
}

func (d *draft) pairs(field Field) *map[string]string {
	if field == Label {
		return &d.Want.Labels
	}
	return &d.Want.Annotations
}

func (d *draft) taintIndex(id string) int {
	want := parseTaintID(id)
	return slices.IndexFunc(d.Want.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&want) })
}

// taintID spells what makes a taint unique on a Node.
func taintID(key string, effect corev1.TaintEffect) string { return key + ":" + string(effect) }

func parseTaintID(id string) corev1.Taint {
	key, effect, _ := strings.Cut(id, ":")
	return corev1.Taint{Key: key, Effect: corev1.TaintEffect(effect)}
}
