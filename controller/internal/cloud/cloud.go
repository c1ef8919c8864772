// Package cloud is the controller's calls to Yandex Cloud. SDK types stop here.
package cloud

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	operationpb "github.com/yandex-cloud/go-genproto/yandex/cloud/operation"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/yc-node/yc-node/internal/leader"
	"github.com/yc-node/yc-node/pkg/cloudapi"
)

// callsAtOnce bounds the listings that are under way together.
const callsAtOnce = 8

// Cloud is safe for concurrent use.
type Cloud struct {
	conn  *cloudapi.Conn
	fence leader.Fence
}

// New returns a Cloud whose writes go through a fence.
func New(conn *cloudapi.Conn, fence leader.Fence) *Cloud { return &Cloud{conn, fence} }

// listAll follows page tokens to the end. With an error, it returns the pages that arrived.
func listAll[T any](ctx context.Context, page func(ctx context.Context, token string) (items []T, next string, err error)) ([]T, error) {
	const maxPages = 1000
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var all []T
	var token string
	for asked := map[string]bool{}; !asked[token] && len(asked) < maxPages; {
		asked[token] = true
		items, next, err := page(ctx, token)
		all = append(all, items...)
		if err != nil || next == "" {
			return all, err
		}
		token = next
	}
	return all, &cloudapi.Error{Cause: "the listing's page tokens loop or never end", Fix: "This is a fault of the cloud's API; report it if it lasts."}
}

// write makes one call while we surely lead. The cloud answers a repeat of a key
// with the first operation, so a call whose reply was lost can be sent again.
func (c *Cloud) write(ctx context.Context, key, role string, call func(context.Context) (*operationpb.Operation, error)) (Operation, error) {
	var started *operationpb.Operation
	err := c.fence(ctx, func(ctx context.Context) (err error) {
		started, err = call(grpcmetadata.AppendToOutgoingContext(ctx, "idempotency-key", key))
		return err
	})
	if err != nil {
		return Operation{}, failureOf(err, role)
	}
	return operationOf(started, role), nil
}

// Key returns an idempotency key that is the same for the same parts.
func Key(parts ...any) string {
	return uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendln(nil, parts...)).String()
}

// mask limits an Update, which would otherwise reset every field that is left out.
func mask(paths ...string) *fieldmaskpb.FieldMask { return &fieldmaskpb.FieldMask{Paths: paths} }

type operationsPage interface {
	GetOperations() []*operationpb.Operation
	GetNextPageToken() string
}

// checkIdle fails while a resource has an operation under way, such as an earlier leader's.
// A reading does not show that one's result yet, and a write queued behind it would undo it.
func checkIdle(ctx context.Context, role string, list func(ctx context.Context, token string) (operationsPage, error)) error {
	operations, err := listAll(ctx, func(ctx context.Context, token string) ([]*operationpb.Operation, string, error) {
		page, err := list(ctx, token)
		return page.GetOperations(), page.GetNextPageToken(), err
	})
	if err != nil {
		return failureOf(err, role)
	}
	for _, operation := range operations {
		if !operation.GetDone() {
			return fmt.Errorf("%w, in the operation %s", ErrInUse, operation.GetId())
		}
	}
	return nil
}
