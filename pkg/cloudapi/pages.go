package cloudapi

import (
	"context"
	"time"
)

// PageSize is the most items that the cloud gives in a page.
const PageSize = 1000

const (
	// maxPages ends a listing whose page tokens never do.
	maxPages       = 1000
	listingTimeout = time.Minute
)

// ListAll follows page tokens to the end, for at most a minute. With an error, it
// returns the pages that arrived.
func ListAll[T any](ctx context.Context, page func(ctx context.Context, token string) (items []T, next string, err error)) ([]T, error) {
	ctx, cancel := context.WithTimeout(ctx, listingTimeout)
	defer cancel()
	var all []T
	var token string
	asked := map[string]bool{}
	for !asked[token] && len(asked) < maxPages {
		asked[token] = true
		items, next, err := page(ctx, token)
		all = append(all, items...)
		if err != nil || next == "" {
			return all, err
		}
		token = next
	}
	return all, &Error{Cause: "the listing's page tokens loop or never end", Fix: "This is a fault of the cloud's API; report it if it lasts."}
}
