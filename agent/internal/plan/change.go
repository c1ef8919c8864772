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

	// Optional marks a change that the Node can do without, should it be refused.
	Optional bool `json:"-"`
	// Reason is set for a change that has an Event of its own.
	Reason reason.Reason `json:"-"`
}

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
