package control

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/yc-node/yc-node/controller/internal/cloud"
	"github.com/yc-node/yc-node/internal/reason"
)

// bench runs a ledger on a fake clock, with passes at a steady pace.
type bench struct {
	ledger       *ledger
	every, takes time.Duration
	answer       error
	warnings     []reason.Notice

	mu                     sync.Mutex
	sent                   map[string]int
	inFlight, mostInFlight int
}

type request struct {
	Name, Content string
	bench         *bench
}

func (r request) On() reason.Object { return reason.Object{Kind: "Thing", Name: r.Name} }
func (request) Role() string        { return "role" }

func (r request) Send(ctx context.Context, _ *cloud.Cloud) (cloud.Operation, error) {
	b := r.bench
	b.mu.Lock()
	b.sent[r.Name]++
	b.inFlight++
	b.mostInFlight = max(b.mostInFlight, b.inFlight)
	b.mu.Unlock()
	select {
	case <-time.After(b.takes):
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	return cloud.Operation{Done: true}, b.answer
}

func newBench(takes time.Duration, answer error) *bench {
	env := &Env{Common: Common{Interval: 10 * time.Second}}
	return &bench{ledger: newLedger(env, nil, 0), every: 100 * time.Millisecond, takes: takes, answer: answer, sent: map[string]int{}}
}

// rows wants a write on each of so many things.
func (b *bench) rows(count int, verb Verb, content string) (rows []Row) {
	for i := range count {
		r := request{fmt.Sprint(i), content, b}
		rows = append(rows, Writing(r.On(), verb.Plain, Write{Cloud: r, Verb: verb, What: "it", Failure: reason.WriteFailed}))
	}
	return rows
}

func (b *bench) run(t *testing.T, span time.Duration, decide func(Moment) []Row) {
	for end := time.Now().Add(span); time.Now().Before(end); time.Sleep(b.every) {
		m := Moment{Now: time.Now()}
		b.ledger.begin(&m, func(reason.Notice) {})
		rows := decide(m)
		b.ledger.apply(t.Context(), rows, m.Now)
		b.warnings = warningsOf(b.ledger.troubles(rows, m.Now))
		synctest.Wait()
	}
}

func (b *bench) total() (total int) {
	for _, count := range b.sent {
		total += count
	}
	return total
}

func TestFailuresDoNotGrowWithTheObjects(t *testing.T) {
	for _, test := range []struct {
		code    codes.Code
		message string
		// mostSent is for 100 objects in 3 minutes.
		mostSent, warnings int
		advice             string
	}{
		{codes.ResourceExhausted, "Quota limit ylb.networkLoadBalancers.count exceeded", 15, 100, "Quotas page"},
		{codes.ResourceExhausted, "Too many requests", 25, 100, "limiting calls"},
		{codes.PermissionDenied, "Permission denied", 100 + 10 + 90, 100, "the role"},
	} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(time.Millisecond, &cloud.AnswerError{Code: test.code, Message: test.message})
			b.every = time.Second
			rows := b.rows(100, Create, "")
			b.run(t, 3*time.Minute, func(Moment) []Row { return rows })
			if b.total() > test.mostSent || len(b.warnings) != test.warnings || !strings.Contains(b.warnings[0].Message, test.advice) {
				t.Errorf("%s: sent %d, with %d Warnings", test.message, b.total(), len(b.warnings))
			}
		})
	}
}

func TestOneThrottledCallIsNoWarningAndIsSoonSentAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(time.Millisecond, &cloud.AnswerError{Code: codes.ResourceExhausted, Message: "Too many requests"})
		b.run(t, 2*time.Second, func(Moment) []Row { return b.rows(1, Create, "") })
		if b.total() != 2 || len(b.warnings) > 0 {
			t.Errorf("sent %d, with the Warnings %v", b.total(), b.warnings)
		}
	})
}

func TestAnOldRefusalIsNoWarningOnANewWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(time.Second, &cloud.AnswerError{Code: codes.ResourceExhausted, Message: "Quota limit"})
		b.run(t, 2*time.Second, func(Moment) []Row { return b.rows(1, Create, "") })
		b.run(t, time.Minute, func(Moment) []Row { return nil })
		b.run(t, time.Second/2, func(Moment) []Row { return b.rows(1, Create, "") })
		if b.total() != 2 || len(b.warnings) > 0 {
			t.Errorf("sent %d, with the Warnings %v", b.total(), b.warnings)
		}
	})
}

func TestObjectsThatKeepChangingTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(time.Second, nil)
		b.run(t, time.Minute, func(m Moment) []Row { return b.rows(25, Update, m.Now.String()) })
		if b.mostInFlight != 10 || b.sent["24"] < 15 {
			t.Errorf("%d were in flight, and sent were %v", b.mostInFlight, b.sent)
		}
	})
}

func TestAWriteThatDoesNotStickIsReportedAndSpacedOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(time.Millisecond, nil)
		b.run(t, 3*time.Minute, func(Moment) []Row { return b.rows(1, Update, "") })
		if b.total() > 25 || len(b.warnings) != 1 || !strings.Contains(b.warnings[0].Message, "does not show") {
			t.Errorf("sent %d, with the Warnings %v", b.total(), b.warnings)
		}
	})
}

func TestWritesThatNeverEndAreReportedAndGiveUpTheirPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBench(time.Hour, nil)
		b.run(t, 6*time.Minute, func(m Moment) []Row { return b.rows(11, Update, m.Now.String()) })
		if b.total() != 11 || len(b.warnings) != 10 || b.warnings[0].Reason != reason.OperationStuck {
			t.Errorf("sent %v, with the Warnings %v", b.sent, b.warnings)
		}
	})
}

func TestAnUnconfirmedWriteIsSentOnlyOnANewReading(t *testing.T) {
	for canConfirm, want := range map[bool]int{true: 1, false: 0} {
		synctest.Test(t, func(t *testing.T) {
			b := newBench(time.Hour, nil)
			b.run(t, time.Minute, func(m Moment) []Row {
				rows := b.rows(1, Delete, "")
				rows[0].Unconfirmed = !canConfirm || !m.MustConfirm(rows[0].About)
				return rows
			})
			if b.total() != want {
				t.Errorf("sent %d, want %d", b.total(), want)
			}
		})
	}
}
