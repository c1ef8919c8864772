// Package preflight is doctor's checks of what a controller would otherwise meet only
// when it writes, or when traffic comes: the account's roles, and the security groups.
// It only reads. What it cannot read it reports as unchecked, and never as passed.
package preflight

import (
	"errors"
	"fmt"
	"strings"

	"github.com/yc-node/yc-node/controller/internal/cloud"
)

// obstacle is why a check cannot be made, and what would let it be.
type obstacle struct{ cause, fix string }

// unreadable explains a failed read of what. where is the resource on which a role would allow it.
func unreadable(what, where string, err error) *obstacle {
	answer, isAnswer := errors.AsType[*cloud.AnswerError](err)
	if isAnswer && cloud.MeaningOf(err) == cloud.Denied {
		return &obstacle{"the account may not read " + what, fmt.Sprintf("To have it checked, give the account the role %s on %s.", answer.Role, where)}
	}
	return &obstacle{fmt.Sprintf("%s cannot be read: %s", what, strings.TrimSuffix(err.Error(), ".")), "Run doctor again once it can be."}
}
