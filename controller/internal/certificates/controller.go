package certificates

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/controller/internal/control"
	"github.com/yc-node/yc-node/controller/internal/fleet"
	"github.com/yc-node/yc-node/internal/kube"
	"github.com/yc-node/yc-node/internal/reason"
)

// joinTime is how long a new Node may take to get its providerID. A request that
// waits only for that gets no Warning before then.
const joinTime = 5 * time.Second

// Request is a certificate signing request.
type Request = certificatesv1.CertificateSigningRequest

// Controller is the controller kubelet-certificates.
type Controller struct {
	control.Env
	Rules    Rules
	Requests interface {
		All(ctx context.Context) ([]*Request, error)
	}
	Cluster interface {
		Approve(ctx context.Context, request *Request, message string) error
	}
	Cloud interface {
		VM(ctx context.Context, id string) (cloud.VM, error)
	}

	states map[types.UID]*requestState
	// lookups limits each node, so that one which floods us costs the cloud little and delays no other.
	lookups map[string]*rate.Limiter
}

// requestState is what is remembered of a pending request. Its spec cannot change.
type requestState struct {
	claim     claim
	malformed error
	firstSeen time.Time
	// lookedUp is the VM as a lookup last found it, and foundAt when.
	lookedUp *cloud.VM
	foundAt  time.Time
	// askedFor is the ID of the last lookup, and failure what went wrong with it or the approval.
	askedFor string
	failure  error
	retry    control.Retry
	approved bool
}

// Step approves each request that passes the rules. Nothing is ever denied, since a
// kubelet that is denied asks again every 32 s.
func (c *Controller) Step(ctx context.Context, view *fleet.View) control.Result {
	result := control.Result{Counts: map[string]int{"pending": 0}}
	requests, err := c.pending(ctx)
	if err != nil {
		result.Warn(reason.Notice{Reason: reason.ReadFailed, Subject: "requests", Message: fmt.Sprintf(
			"No certificate is approved. `yc-node-controller doctor` checks its rights. The error: %v", err)})
		return result
	}
	for _, request := range requests {
		state := c.states[request.UID]
		if state.approved {
			continue
		}
		vm, err := c.judge(ctx, state, view)
		if err == nil {
			err = c.approve(ctx, request, state, vm, view)
		}
		if err == nil {
			continue
		}
		result.Counts["pending"]++
		if state.retry.At.After(c.Now()) {
			result.WakeAt(state.retry.At)
		}
		if warnAt := state.firstSeen.Add(joinTime); errors.Is(err, errJoining) && c.Now().Before(warnAt) {
			result.WakeAt(warnAt)
			continue
		}
		result.Warn(reason.Notice{Reason: reason.CertificatePending, About: about(request, state, view), Subject: string(request.UID), Message: pendingMessage(request, err)})
	}
	return result
}

// Plan implements control.Controller.
func (c *Controller) Plan(ctx context.Context, view *fleet.View) ([]control.Row, error) {
	requests, err := c.pending(ctx)
	if err != nil {
		return nil, err
	}
	var rows []control.Row
	for _, request := range requests {
		state := c.states[request.UID]
		row := control.Row{About: objectOf(request), Node: state.claim.node}
		if vm, err := c.judge(ctx, state, view); err != nil {
			row.Action, row.Warning, row.Message = "leave-pending", reason.CertificatePending, pendingMessage(request, err)
		} else {
			row.Action, row.Change, row.Message = "approve", reason.CertificateApproved, approvalMessage(request, state, vm)
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// pending returns the pending requests, newest first, and keeps a state for each.
func (c *Controller) pending(ctx context.Context) ([]*Request, error) {
	requests, err := c.Requests.All(ctx)
	if err != nil {
		return nil, err
	}
	requests = slices.DeleteFunc(requests, func(request *Request) bool { return !isPending(request) })
	slices.SortFunc(requests, func(a, b *Request) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	states := make(map[types.UID]*requestState, len(requests))
	lookups := map[string]*rate.Limiter{}
	for _, request := range requests {
		state := c.states[request.UID]
		if state == nil {
			state = &requestState{firstSeen: c.Now()}
			state.claim, state.malformed = parse(request)
		}
		states[request.UID] = state
		node := state.claim.node
		lookups[node] = cmp.Or(lookups[node], c.lookups[node])
		if lookups[node] == nil {
			lookups[node] = rate.NewLimiter(rate.Every(time.Second), 10)
		}
	}
	c.states = states
	c.lookups = lookups
	return requests, nil
}

var errJoining = errors.New("its Node does not exist, or has no Yandex Cloud providerID")

// judge returns the VM that confirms a request, or why it stays pending. A listing may
// be an interval old, so each request gets one lookup, and an approval needs a fresh one.
func (c *Controller) judge(ctx context.Context, state *requestState, view *fleet.View) (*cloud.VM, error) {
	if state.malformed != nil {
		return nil, state.malformed
	}
	node := view.Node(state.claim.node)
	if node == nil || !fleet.Identity(node).NamesVM() {
		return nil, errJoining
	}
	id := view.VMID(node)
	if id == "" {
		_, err := view.Tie(node)
		return nil, notTied(err)
	}
	if state.askedFor == id && state.failure == nil {
		if err := c.checkLatest(state, node, view); err != nil {
			return nil, err
		}
	}
	if err := c.lookUp(ctx, state, id); err != nil {
		return nil, err
	}
	return state.lookedUp, c.checkLatest(state, node, view)
}

// checkLatest applies the rules to the newer of the listed VM and the one looked up.
func (c *Controller) checkLatest(state *requestState, node *corev1.Node, view *fleet.View) error {
	vm := state.lookedUp
	if view.ListedAt.After(state.foundAt) {
		vm = cmp.Or(view.ByID(state.askedFor), vm)
	}
	if vm == nil {
		return notTied(fmt.Errorf("its VM %s does not exist", state.askedFor))
	}
	return c.Rules.check(state.claim, node, vm, view)
}

func (c *Controller) lookUp(ctx context.Context, state *requestState, id string) error {
	now := c.Now()
	if !state.retry.Due(now) {
		return state.failure
	}
	if !c.lookups[state.claim.node].AllowN(now, 1) {
		return c.fail(state, errors.New("its node has made too many requests at once"))
	}
	vm, err := c.Cloud.VM(ctx, id)
	if err != nil && !cloud.IsNotFound(err) {
		return c.fail(state, fmt.Errorf("the VM %s cannot be looked up: %w", id, err))
	}
	state.askedFor = id
	state.foundAt = c.Now()
	state.failure = nil
	state.lookedUp = nil
	if err == nil {
		state.lookedUp = &vm
	}
	return nil
}

func (c *Controller) fail(state *requestState, err error) error {
	state.failure = err
	state.retry.Fail(c.Now(), time.Second)
	return err
}

func (c *Controller) approve(ctx context.Context, request *Request, state *requestState, vm *cloud.VM, view *fleet.View) error {
	message := approvalMessage(request, state, vm)
	err := c.Cluster.Approve(ctx, request, message)
	if kube.IsStale(err) {
		return nil // The watch brings the change.
	}
	if err != nil {
		return c.fail(state, fmt.Errorf("the approval failed, and `yc-node-controller doctor` checks its rights: %w", err))
	}
	state.approved = true
	c.Changed(reason.Notice{Reason: reason.CertificateApproved, About: about(request, state, view), Message: message})
	return nil
}

func approvalMessage(request *Request, state *requestState, vm *cloud.VM) string {
	return fmt.Sprintf("The serving certificate %s is approved: the names %v and the addresses %v are those of the VM %s, or allowed.",
		request.Name, state.claim.names, state.claim.addresses, vm.ID)
}

func pendingMessage(request *Request, why error) string {
	return fmt.Sprintf("The request %s for a serving certificate stays pending, since %s", request.Name, control.Sentence(why))
}

// about prefers the requester's Node, where operators look for Events.
func about(request *Request, state *requestState, view *fleet.View) reason.Object {
	if node := view.Node(state.claim.node); node != nil {
		return reason.Node(node.Name, node.UID)
	}
	return objectOf(request)
}

func objectOf(request *Request) reason.Object {
	return reason.Object{APIVersion: certificatesv1.SchemeGroupVersion.String(), Kind: "CertificateSigningRequest", Name: request.Name, UID: request.UID}
}
