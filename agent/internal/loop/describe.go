package loop

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yc-node/yc-node/agent/internal/plan"
	"github.com/yc-node/yc-node/internal/reason"
)

// describe words a turn's changes as few Events: a new Node gets just one.
func describe(done []plan.Change) []reason.Notice {
	initialized := slices.ContainsFunc(done, func(c plan.Change) bool { return c.Initializes() })
	var notices []reason.Notice
	var rest []string
	for _, change := range done {
		why := reason.Reason(change.Condition.Reason)
		switch {
		case change.Initializes():
		case why == reason.MaintenanceAnnounced: // A Warning that stands while it lasts.
		case change.Field == plan.Condition:
			notices = append(notices, reason.Notice{Reason: why, Message: change.Condition.Message})
		case change.Field == plan.Addresses && !initialized:
			notices = append(notices, reason.Notice{Reason: reason.AddressesUpdated, Message: fmt.Sprintf(
				"The addresses are now [%s], from %s. They were [%s].", change.Value, change.Source, change.Was)})
		default:
			rest = append(rest, fmt.Sprintf("%s (from %s)", change, change.Source))
		}
	}
	changes := strings.Join(rest, "; ")
	switch {
	case initialized && changes == "":
		notices = append(notices, reason.Notice{Reason: reason.NodeInitialized, Message: "Removed the uninitialized taint, as the Node is complete."})
	case initialized:
		notices = append(notices, reason.Notice{Reason: reason.NodeInitialized, Message: "Removed the uninitialized taint, after these changes: " + changes + "."})
	case changes != "":
		notices = append(notices, reason.Notice{Reason: reason.NodeUpdated, Message: "Changes: " + changes + "."})
	}
	return notices
}
