package loop

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/reason"
	"github.com/yc-node/yc-node/pkg/keys"
)

// showState tells the metrics, the readiness probe, systemd and the log how things stand.
func (l *loop) showState(seen snapshot, warnings []reason.Notice) {
	status := statusLine(l.settings.NodeName, seen, warnings)
	l.metadataUp.Set(oneIf(seen.vmFault == nil))
	l.initialized.Set(oneIf(seen.synced && seen.node != nil && isInitialized(seen.node)))
	l.Health.Set(seen.synced && seen.vmFault == nil && !seen.config.Unknown, status)
	// A Warning has had its own line.
	if status != l.status && !slices.ContainsFunc(warnings, isFault) {
		l.Log.Info(status, "node", l.settings.NodeName)
	}
	l.status = status
}

// statusLine says that the Node is initialized only when nothing is wrong, and nothing of ours keeps pods off.
func statusLine(name string, seen snapshot, warnings []reason.Notice) string {
	fault := slices.IndexFunc(warnings, isFault)
	switch {
	case seen.vmFault != nil:
		return "waiting for metadata: " + seen.vmFault.Error()
	case seen.configFault != nil:
		return fmt.Sprintf("%s: %s", reason.ConfigInvalid, configWarning(seen))
	case !seen.synced:
		return "waiting for the API server"
	case seen.node == nil:
		return fmt.Sprintf("waiting for the kubelet to register the Node %s; if it has another name, set --node-name", name)
	case fault >= 0 && plan.Hold(seen.node) != "":
		return fmt.Sprintf("pods are kept off the Node %s. %s: %s", name, warnings[fault].Reason, warnings[fault].Message)
	case fault >= 0:
		return fmt.Sprintf("%s: %s", warnings[fault].Reason, warnings[fault].Message)
	case !isInitialized(seen.node):
		return fmt.Sprintf("the Node %s is not initialized; see its Events", name)
	}
	if why := whyTainted(seen.node); why != "" {
		return fmt.Sprintf("pods are kept off the Node %s. %s", name, why)
	}
	return fmt.Sprintf("the Node %s is initialized", name)
}

func whyTainted(node *corev1.Node) string {
	if hold := plan.Hold(node); hold != "" {
		return fmt.Sprintf("It has the taint %s=%s.", keys.TaintHold, hold)
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == keys.ConditionGatesWaiting && condition.Status == corev1.ConditionTrue {
			return condition.Message
		}
	}
	if taints := plan.RecordedBoot(node).BootTaints; len(taints) > 0 {
		return fmt.Sprintf("The boot taints stay, waiting for another controller to remove %s.", strings.Join(taints, ", "))
	}
	return ""
}

func configWarning(seen snapshot) string {
	if !seen.config.Unknown {
		return fmt.Sprintf("The config file cannot be reloaded, so the last good one stays in use. Correct it: %v", seen.configFault)
	}
	return fmt.Sprintf("The file of --config cannot be used, so its taints and gates are not known, and a Node that has just joined or booted takes no pods. "+
		"Correct it, which needs no restart: %v", seen.configFault)
}

func isInitialized(node *corev1.Node) bool {
	return !plan.Uninitialized(node) && node.Spec.ProviderID != ""
}

func isFault(warning reason.Notice) bool { return !warning.Reason.IsExpected() }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
