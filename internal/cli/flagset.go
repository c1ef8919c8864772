package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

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
