package metadata

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// answerOverPipes serves the client in memory, so that a fake clock can run.
func answerOverPipes(t *testing.T, answer func(*http.Request) string) *Client {
	t.Helper()
	client, err := NewClient("http://metadata.invalid")
	if err != nil {
		t.Fatal(err)
	}
	client.transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		near, far := net.Pipe()
		go func() {
			for reader := bufio.NewReader(far); ; {
				request, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				_, _ = fmt.Fprint(far, answer(request))
			}
		}()
		return near, nil
	}
	t.Cleanup(client.transport.CloseIdleConnections)
	return client
}

func TestALongPollThatHangsIsGivenUpAndMetadataReadAfresh(t *testing.T) {
	whole := fmt.Sprintf("HTTP/1.1 200 OK\r\nETag: 1\r\nContent-Length: %d\r\n\r\n%s", len(sample), sample)
	for name, hang := range map[string]struct {
		sent  string
		limit time.Duration
	}{
		"before its reply": {"", longPoll + replyTimeout},
		"within its reply": {whole[:len(whole)-1], replyTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client := answerOverPipes(t, func(request *http.Request) string {
					if request.URL.Query().Has("wait_for_change") {
						return hang.sent
					}
					return whole
				})
				ctx, stop := context.WithTimeout(t.Context(), time.Hour)
				defer stop()
				var (
					outcomes []error
					began    = time.Now()
					failedAt time.Duration
				)
				client.Follow(ctx, func(_ Instance, err error) {
					if err != nil {
						failedAt = time.Since(began)
					}
					outcomes = append(outcomes, err)
					if len(outcomes) == 3 {
						stop()
					}
				})
				if len(outcomes) != 3 || outcomes[0] != nil || !errors.Is(outcomes[1], errSlow) || outcomes[2] != nil {
					t.Fatalf("got %v, want a reply, a timeout and a reply", outcomes)
				}
				if want := paceAfterChange + hang.limit; failedAt != want {
					t.Errorf("gave up after %s, want %s", failedAt, want)
				}
			})
		})
	}
}

func TestWithoutETagsTheRetryDelayStartsAgainAfterAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const firstOutage, secondOutage = 10, 12
		ctx, stop := context.WithCancel(t.Context())
		var asked []time.Time
		client := answerOverPipes(t, func(*http.Request) string {
			asked = append(asked, time.Now())
			if len(asked) <= firstOutage || len(asked) == secondOutage {
				return "HTTP/1.1 503 Down\r\nContent-Length: 0\r\n\r\n"
			}
			return fmt.Sprintf("HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s", len(sample), sample)
		})
		client.Follow(ctx, func(Instance, error) {
			if len(asked) > secondOutage {
				stop()
			}
		})
		if wait := asked[secondOutage].Sub(asked[secondOutage-1]); wait > time.Second {
			t.Errorf("waited %s after one failure", wait)
		}
	})
}
