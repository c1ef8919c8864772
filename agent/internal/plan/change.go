package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// Field is a part of a Node.
type Field string

// The fields that the agent writes.
const (
	Addresses  Field = "addresses"
	Condition  Field = "condition"
	ProviderID Field = "providerID"
	Label      Field = "label"
	Annotation Field = "annotation"
	Taint      Field = "taint"
)

// InStatus reports whether the field is written through nodes/status.
func (f Field) InStatus() bool { return f == Addresses || f == Condition }

// ChangeID is what a change does, whatever was there before.
type ChangeID struct {
	Field Field `json:"field"`
	// Key is a label's or annotation's key, a taint's key:Effect, or a condition's type.
	Key    string `json:"key,omitempty"`
	Value  string `json:"value,omitempty"`
	Remove bool   `json:"remove,omitempty"`
}

// Change is one difference between a Node and what it should be.
type Change struct {
	ChangeID
	Was    string `json:"was,omitempty"`
	Source string `json:"source"`

	Importance Importance `json:"-"`
	// Condition is what a change to a condition writes. Value only shows it to people.
	Condition corev1.NodeCondition `json:"-"`
}

// Importance says in which order changes are left out when a write is refused.
type Importance int

// The importances, from the first to be kept to the first to be left out.
const (
	// Required changes are never left out.
	Required Importance = iota
	// Urgent is the maintenance taint.
	Urgent
	// KeepsPodsOff is any other taint. A new Node waits for it.
	KeepsPodsOff
	// Optional changes delay nothing.
	Optional
)

// Target names what the change is to, as in "label team".
func (c ChangeID) Target() string {
	if c.Key == "" {
		return string(c.Field)
	}
	return fmt.Sprintf("%s %s", c.Field, c.Key)
}

// String says what the change does, as in `set label team to "search"`.
func (c ChangeID) String() string {
	switch {
	case c.Remove:
		return "remove " + c.Target()
	case c.Value == "" || c.Key == keys.AnnotationManaged:
		return "set " + c.Target()
	}
	return fmt.Sprintf("set %s to %.200q", c.Target(), c.Value)
}

// Initializes reports whether this is the removal of the uninitialized taint.
func (c ChangeID) Initializes() bool {
	return c.Field == Taint && c.Remove && parseTaintID(c.Key).Key == keys.TaintUninitialized
}

// Plan is a decision.
type Plan struct {
	// Changes are in the order of the rules.
	Changes []Change
	// Want is the Node with the changes made.
	Want *corev1.Node
	// Warnings are what needs a person.
	Warnings []reason.Notice
}

// Uninitialized reports whether a Node has the uninitialized taint.
func Uninitialized(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == keys.TaintUninitialized })
}

func set(field Field, key, value, source string) Change {
	return Change{ChangeID: ChangeID{Field: field, Key: key, Value: value}, Source: source}
}

func remove(field Field, key, source string) Change {
	return Change{ChangeID: ChangeID{Field: field, Key: key, Remove: true}, Source: source}
}

// refusable marks a change that the agent can go on without, should it be refused.
func refusable(c Change) Change {
	c.Importance = Optional
	if c.Field == Taint && !c.Remove {
		c.Importance = KeepsPodsOff
	}
	return c
}

// alreadyApplied takes the present value of the change's key, and whether there is one.
func (c ChangeID) alreadyApplied(value string, exists bool) bool {
	if c.Remove {
		return !exists
	}
	return exists && value == c.Value
}
