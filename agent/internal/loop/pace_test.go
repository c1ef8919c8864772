package loop

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

func TestWhenTheNextTurnComes(t *testing.T) {
	const ms = time.Millisecond
	down := errors.New("down")
	type turn struct {
		revisitIn time.Duration
		err       error
		// news says that some arrives during the turn.
		news bool
	}
	for name, test := range map[string]struct {
		turns       []turn
		least, most time.Duration
	}{
		"at rest":                    {[]turn{{}}, idleTurn, idleTurn},
		"on news":                    {[]turn{{news: true}}, 0, 0},
		"for a postponed change":     {[]turn{{revisitIn: 5 * time.Second}}, 5 * time.Second, 5 * time.Second},
		"sooner than a long one":     {[]turn{{revisitIn: time.Hour}}, idleTurn, idleTurn},
		"after a failure, with news": {[]turn{{err: down, news: true}}, 200 * ms, 400 * ms},
		"after three failures":       {[]turn{{err: down}, {err: down}, {err: down}}, 800 * ms, 1600 * ms},
		"after a recovery":           {[]turn{{err: down}, {err: down}, {}, {err: down}}, 200 * ms, 400 * ms},
		"on news after a recovery":   {[]turn{{err: down}, {news: true}}, 0, 0},
		"as Retry-After asks":        {[]turn{{err: apierrors.NewTooManyRequests("", 7)}}, 7 * time.Second, 7 * time.Second},
		"within reason":              {[]turn{{err: apierrors.NewTooManyRequests("", 3600)}}, idleTurn, idleTurn},
	} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			news := make(chan struct{}, 1)
			var began []time.Time
			pace(ctx, news, func() outcome {
				began = append(began, time.Now())
				if len(began) > len(test.turns) {
					stop()
					return outcome{}
				}
				this := test.turns[len(began)-1]
				if this.news {
					news <- struct{}{}
				}
				if this.revisitIn > 0 {
					return outcome{revisit: time.Now().Add(this.revisitIn)}
				}
				return outcome{writeErr: this.err}
			})
			last := len(test.turns)
			if pause := began[last].Sub(began[last-1]); pause < test.least || pause > test.most {
				t.Errorf("%s: after %s, want %s to %s", name, pause, test.least, test.most)
			}
		})
	}
}
