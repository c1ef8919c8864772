package certificates

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/yc-node/yc-node/controller/internal/cluster"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/reason"
)

// joinTime is how long a new Node may take to get its providerID. A request that
// waits only for that gets no Warning before then.
const joinTime = 5 * time.Second

var errJoining = errors.New("its Node does not exist, or has no Yandex Cloud providerID")

type facts struct {
	Rules
	control.Moment
	requests []*pending
}

// Decide approves each request that passes the rules. Nothing is ever denied, since a
// kubelet that is denied asks again every 32 s.
func (f facts) Decide() (rows []control.Row) {
	for _, p := range f.requests {
		row := f.rowOf(p)
		row.Topic = string(p.request.UID)
		row.Node = p.claim.node
		row.State = statePending
		if f.IsPreview {
			row.About = cluster.Approve{Request: p.request}.On()
		}
		rows = append(rows, row)
	}
	return rows
}

func (f facts) rowOf(p *pending) control.Row {
	err := f.judge(p)
	if err == nil {
		what := fmt.Sprintf("the serving certificate %s: the names %v and the addresses %v are those of the VM %s, or allowed",
			p.request.Name, p.claim.names, p.claim.addresses, p.askedFor)
		verb := control.Verb{Plain: "approve", Past: "Approved"}
		row := control.Writing(about(p, f.View), verb.Plain, control.Write{
			Cluster: cluster.Approve{Request: p.request, Message: verb.Past + " " + what + "."},
			Verb:    verb, What: what, Change: reason.CertificateApproved, Failure: reason.CertificatePending,
		})
		row.Unconfirmed = !p.foundAt.Equal(f.Now)
		return row
	}
	row := control.Warning(about(p, f.View), reason.CertificatePending, "The request %s for a serving certificate stays pending, since %s", p.request.Name, control.Sentence(err))
	row.Action = "leave-pending"
	row.NextLook = p.backoff.At
	if errors.Is(err, errJoining) && !f.IsPreview {
		row.Limit = joinTime
	}
	// A kubelet asks again when its addresses change, and no longer waits for this one.
	if p.isSuperseded {
		row.Warning = ""
	}
	return row
}

// judge returns why a request stays pending, or nil. It goes by the newer of the listed VM and the one looked up.
func (f facts) judge(p *pending) error {
	node := f.Node(p.claim.node)
	switch {
	case p.malformed != nil:
		return p.malformed
	case node == nil || !fleet.Identity(node).NamesVM():
		return errJoining
	case f.VMID(node) == "":
		_, err := f.Tie(node)
		return notTied(err)
	case p.lookupErr != nil:
		return p.lookupErr
	}
	vm := p.lookedUp
	if f.ListedAt.After(p.foundAt) {
		vm = cmp.Or(f.ByID(p.askedFor), vm)
	}
	if vm == nil {
		return notTied(fmt.Errorf("its VM %s does not exist", p.askedFor))
	}
	return f.check(p.claim, node, vm, f.View)
}

// about prefers the requester's Node, where operators look for Events.
func about(p *pending, view *fleet.View) reason.Object {
	if node := view.Node(p.claim.node); node != nil {
		return fleet.About(node)
	}
	return cluster.Approve{Request: p.request}.On()
}
