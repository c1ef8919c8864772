package plan

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// EditTaints returns a copy of a Node's taints, with one change made.
func EditTaints(taints []corev1.Taint, c ChangeID) []corev1.Taint {
	taints = slices.Clone(taints)
	i := taintIndex(taints, c.Key)
	switch {
	case c.Remove && i >= 0:
		return slices.Delete(taints, i, i+1)
	case c.Remove:
		return taints
	case i >= 0:
		taints[i].Value = c.Value
		return taints
	}
	taint := parseTaintID(c.Key)
	taint.Value = c.Value
	return append(taints, taint)
}

func taintIndex(taints []corev1.Taint, id string) int {
	want := parseTaintID(id)
	return slices.IndexFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&want) })
}

// taintID spells what makes a taint unique on a Node.
func taintID(key string, effect corev1.TaintEffect) string { return key + ":" + string(effect) }

func parseTaintID(id string) corev1.Taint {
	key, effect, _ := strings.Cut(id, ":")
	return corev1.Taint{Key: key, Effect: corev1.TaintEffect(effect)}
}
