package verdict

import (
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/internal/listing"
	"github.com/yc-node/yc-node/internal/reason"
)

// Rules are the operator's settings.
type Rules struct {
	Interval, GracePeriod, MinNodeAge time.Duration
	// OutOfServiceAfter and PruneUninitializedAfter are 0 where they are off.
	OutOfServiceAfter, PruneUninitializedAfter time.Duration
	UninitializedWarningAfter                  time.Duration
	// MaxDeletions is nil for the default, which grows with the cluster.
	MaxDeletions     *intstr.IntOrString
	TrustEmptyFolder bool
}

// Case is everything that a verdict rests on.
type Case struct {
	Rules    Rules
	Node     *Node
	Listings *listing.Listings
	Evidence Evidence
	Now      time.Time
	Pause    Pause
	// BudgetRoomAt is when the budget for the evidence's State next has room.
	BudgetRoomAt time.Time
}

// Pause is the operator's switch, or the failure to read it.
type Pause struct {
	On  bool
	Err error
}

// Active takes a pause that cannot be read as one that is on.
func (p Pause) Active() bool { return p.On || p.Err != nil }

// Action is what a verdict asks for.
type Action string

// The actions. LookUp and Recheck ask for evidence, and then another verdict.
const (
	Keep         Action = "keep"
	Wait         Action = "wait"
	LookUp       Action = "look-up"
	Recheck      Action = "recheck"
	Delete       Action = "delete"
	OutOfService Action = "out-of-service"
)

// Verdict is a decision, with the rule that made it.
type Verdict struct {
	Action  Action
	Rule    Rule
	Message string
	// Warning, if set, is the reason under which a person must hear the Message.
	Warning reason.Reason
	// Problem is set where an untrusted listing is what keeps the Node.
	Problem *listing.Problem
	// Until, if set, is when time alone changes the verdict.
	Until time.Time
}

// Due reports whether the verdict asks for a request or a write.
func (v Verdict) Due() bool { return v.Action != Keep && v.Action != Wait }
