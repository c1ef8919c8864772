package journal

import (
	"testing"
	"time"

	"github.com/yc-node/yc-node/pruner/internal/verdict"
)

var start = time.Unix(1900000000, 0).UTC()

func TestVersion1(t *testing.T) {
	const text = `{"version":1,"deletions":{"1900000001":2},"outOfService":{"1900000000":1},` +
		`"unconfirmed":[{"node":"b","uid":"2","vm":"vm","at":"2030-03-17T17:46:41Z"}]}`
	written := Journal{}.WithOutOfService(start).
		WithDeletion(Deletion{Node: "a", UID: "1", At: start.Add(time.Millisecond)}).Confirm("1").
		WithDeletion(Deletion{Node: "b", UID: "2", VM: "vm", At: start.Add(time.Second)})
	if written.String() != text {
		t.Errorf("wrote %s", written)
	}
	if read, err := Parse(text, start.Add(time.Minute)); err != nil || read.String() != text {
		t.Errorf("read %s, %v", read, err)
	}
}

func TestAClockThatWasAheadCostsAtMostAMinute(t *testing.T) {
	read, _ := Parse(Journal{}.WithDeletion(Deletion{At: start.Add(time.Hour)}).String(), start)
	if room := read.Budget(verdict.Missing).NextRoom(1, start); !room.Equal(start.Add(time.Minute)) {
		t.Errorf("there is room at %s", room)
	}
}

func TestAnotherFormatIsAnError(t *testing.T) {
	for _, text := range []string{`{"version":2}`, `{}`, `{"version":1,"deletions":[]}`, "x"} {
		if _, err := Parse(text, start); err == nil {
			t.Errorf("%s was read", text)
		}
	}
}
