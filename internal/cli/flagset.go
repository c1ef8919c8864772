package cli

import (
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/yc-node/yc-node/internal/textfile"
)

// variables is the key, among a flag's annotations, of its environment variables.
const variables = "variables"

// FlagSet declares flags. Each gets an environment twin, YC_NODE_ and its name.
type FlagSet struct{ *pflag.FlagSet }

// Text declares a string, which is trimmed. With choices, it must be one of them.
func (f FlagSet) Text(target *string, name, value, usage string, choices ...string) {
	*target = value
	f.Var(textValue{target, choices}, name, usage)
}

// List declares a list, as SplitList reads it.
func (f FlagSet) List(target *[]string, name, usage string) {
	f.Func(name, usage, func(text string) error {
		*target = append(*target, SplitList(text)...)
		return nil
	})
}

// SplitList separates entries at commas, and also at spaces and newlines, as a file
// or a Secret may have them.
func SplitList(text string) []string {
	return strings.Fields(strings.ReplaceAll(textfile.Trim(text), ",", " "))
}

// CountOrPercentage declares a number such as 5 or 5%. The target stays as it is
// unless the flag is given.
func (f FlagSet) CountOrPercentage(target **intstr.IntOrString, name, usage string) {
	f.Func(name, usage, func(text string) error {
		text = strings.TrimSpace(text)
		digits, isPercentage := strings.CutSuffix(text, "%")
		number, err := strconv.Atoi(digits)
		switch {
		case err != nil, number < 0, isPercentage && number > 100:
			return errors.New("want a whole number, 0 or more, or a percentage from 0% to 100%")
		case isPercentage:
			*target = new(intstr.FromString(text))
		default:
			*target = new(intstr.FromInt32(int32(min(number, math.MaxInt32))))
		}
		return nil
	})
}

// Also gives a flag a second variable, which its twin overrides.
func (f FlagSet) Also(name, variable string) {
	f.Lookup(name).Annotations = map[string][]string{variables: {variable}}
}

func (f FlagSet) addTwins() {
	f.VisitAll(func(flag *pflag.Flag) {
		twin := variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		names := append([]string{twin}, flag.Annotations[variables]...)
		flag.Annotations = map[string][]string{variables: names}
		flag.Usage += "\n$" + strings.Join(names, ", $")
	})
}

// fromEnvironment sets the flags that the command line did not.
func (f FlagSet) fromEnvironment() error {
	var faults []error
	f.VisitAll(func(flag *pflag.Flag) {
		for _, name := range flag.Annotations[variables] {
			value, set := os.LookupEnv(name)
			// An empty variable is as good as none, except where empty means "off".
			value = textfile.Trim(value)
			isGiven := set && (value != "" || flag.Name == listenAddress)
			if flag.Changed || !isGiven {
				continue
			}
			faults = append(faults, Blame(name, f.Set(flag.Name, value)))
		}
	})
	return errors.Join(faults...)
}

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
