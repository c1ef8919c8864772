package main

import (
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// poll asks until the answer is yes or an error.
func poll(ctx context.Context, every time.Duration, what string, happened func() (bool, error)) error {
	for {
		yes, err := happened()
		if yes && err == nil {
			return nil
		}
		if err == nil {
			err = sleep(ctx, every)
		}
		if err != nil {
			return fmt.Errorf("waiting for %s: %w", what, err)
		}
	}
}

// paced takes a sample of each item, starting them a gap apart however long each
// takes, so that a slow subject cannot ease its own load.
func paced[T any](ctx context.Context, items []T, gap time.Duration, sample func(context.Context, T) (time.Duration, error)) (samples, error) {
	taken := make(samples, len(items))
	group, ctx := errgroup.WithContext(ctx)
	for i, item := range items {
		group.Go(func() (err error) {
			err = sleep(ctx, time.Duration(i)*gap)
			if err == nil {
				taken[i], err = sample(ctx, item)
			}
			return err
		})
	}
	return taken, group.Wait()
}

// prepare does unmeasured work on each item, a few at a time.
func prepare[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, item := range items {
		group.Go(func() error { return do(ctx, item) })
	}
	return group.Wait()
}
