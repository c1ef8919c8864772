package managed

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/yc-node/yc-node/internal/released"
)

// version1 is as released. Every later release must read it whole.
const version1 = `{"version":1,"labels":["a","example.com/b"],"annotations":["c"],"taints":["d:NoSchedule"],` +
	`"bootID":"e","bootTaints":["yc-node/booting:NoSchedule"]}`

func TestVersion1(t *testing.T) {
	want := Record{
		Labels: []string{"a", "example.com/b"}, Annotations: []string{"c"}, Taints: []string{"d:NoSchedule"},
		Boot: Boot{BootID: "e", BootTaints: []string{"yc-node/booting:NoSchedule"}},
	}
	if got, err := Parse(version1); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	want.Labels = []string{"example.com/b", "a", "a"}
	if got := want.String(); got != version1 {
		t.Errorf("wrote %s", got)
	}
	if got := (Record{}).String(); got != "" {
		t.Errorf("an empty record is %q", got)
	}
}

func TestEachReleasesRecordOpensWhole(t *testing.T) {
	want := released.Samples(t, "managed.want")
	for release, text := range released.Samples(t, "managed.json") {
		r, err := Parse(text)
		got := fmt.Sprintf("labels=%v annotations=%v taints=%v bootID=%s bootTaints=%v pending=%v",
			r.Labels, r.Annotations, r.Taints, r.BootID, r.BootTaints, r.PendingBootTaints)
		if err != nil || got != want[release] {
			t.Errorf("%s: got %s, %v", release, got, err)
		}
		// Another spelling would make every agent write its Node after an upgrade.
		if r.String() != text {
			t.Errorf("%s: wrote %s", release, r)
		}
	}
}

func TestParseRefusesWhatItCannotReadWhole(t *testing.T) {
	for text, cause := range map[string]string{
		`{"version":2,"labels":{"a":"b"}}`: "later release",
		`{"labels":["a"]}`:                 "not the JSON",
		`{"version":1,"labels":"a"}`:       "not the JSON",
		`a,b`:                              "not the JSON",
	} {
		if got, err := Parse(text); err == nil || !strings.Contains(err.Error(), cause) || got.String() != "" {
			t.Errorf("%s gives %+v, %v", text, got, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{version1, `{"version":1}`, `{"version":1,"labels":["b","a",null,"\ud800"]}`, "null"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		first, err := Parse(text)
		if err != nil {
			return
		}
		if second, err := Parse(first.String()); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v reads back as %+v, %v", first, second, err)
		}
	})
}
