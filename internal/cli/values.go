package cli

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/internal/textfile"
)

type textValue struct {
	target  *string
	choices []string
}

func (v textValue) String() string { return *v.target }
func (textValue) Type() string     { return "string" }

func (v textValue) Set(text string) error {
	text = textfile.Trim(text)
	if len(v.choices) > 0 && !slices.Contains(v.choices, text) {
		return fmt.Errorf("want one of %s", strings.Join(v.choices, ", "))
	}
	*v.target = text
	return nil
}

type listValue struct{ target *[]string }

// String sorts, so that two spellings of one list compare equal.
func (v listValue) String() string { return JoinList(*v.target) }
func (listValue) Type() string     { return "list" }

func (v listValue) Set(text string) error {
	*v.target = append(*v.target, SplitList(text)...)
	return nil
}

// SplitList separates entries at commas, and also at spaces and newlines, as a file
// or a Secret may have them.
func SplitList(text string) []string {
	return strings.Fields(strings.ReplaceAll(textfile.Trim(text), ",", " "))
}

// ParseRanges reads the entries of a flag as CIDRs.
func ParseRanges(flag string, entries []string) ([]netip.Prefix, error) {
	var ranges []netip.Prefix
	for _, entry := range entries {
		prefix, err := netip.ParsePrefix(entry)
		if err != nil {
			return nil, fmt.Errorf("%s: want CIDRs such as 10.0.0.0/16, not %.60q", flag, entry)
		}
		ranges = append(ranges, prefix.Masked())
	}
	return ranges, nil
}

// JoinList spells a list in order, with each entry once.
func JoinList(entries []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(entries))), ",")
}

type countValue struct{ target **intstr.IntOrString }

func (countValue) Type() string { return "number" }

func (v countValue) String() string {
	if *v.target == nil {
		return ""
	}
	return (*v.target).String()
}

func (v countValue) Set(text string) error {
	text = strings.TrimSpace(text)
	digits, isPercentage := strings.CutSuffix(text, "%")
	number, err := strconv.Atoi(digits)
	switch {
	case err != nil, number < 0, isPercentage && number > 100:
		return errors.New("want a whole number, 0 or more, or a percentage from 0% to 100%")
	case isPercentage:
		*v.target = new(intstr.FromString(text))
	default:
		*v.target = new(intstr.FromInt32(int32(min(number, math.MaxInt32))))
	}
	return nil
}

// plainValue says what it wants, where one of pflag's own values would quote Go's parser.
type plainValue struct {
	pflag.Value
	want string
}

func withPlainError(value pflag.Value) pflag.Value {
	want, isLibrarys := map[string]string{
		"bool":     "true or false",
		"int":      "a whole number",
		"duration": "a number with a unit, such as 30s, 5m or 24h",
	}[value.Type()]
	if !isLibrarys {
		return value
	}
	return plainValue{value, want}
}

func (v plainValue) Set(text string) error {
	// pflag's values overwrite their target even when they fail, and a second error would follow from that.
	before := v.String()
	if v.Value.Set(textfile.Trim(text)) != nil {
		_ = v.Value.Set(before)
		return errors.New("want " + v.want)
	}
	return nil
}
