package cli

import (
	"errors"
	"os"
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
func (f FlagSet) List(target *[]string, name, usage string) { f.Var(listValue{target}, name, usage) }

// CountOrPercentage declares a number such as 5 or 5%. The target stays as it is
// unless the flag is given.
func (f FlagSet) CountOrPercentage(target **intstr.IntOrString, name, usage string) {
	f.Var(countValue{target}, name, usage)
}

// Also gives a flag a second variable, which its twin overrides.
func (f FlagSet) Also(name, variable string) { annotate(f.Lookup(name), variables, variable) }

func annotate(flag *pflag.Flag, key string, values ...string) {
	if flag.Annotations == nil {
		flag.Annotations = map[string][]string{}
	}
	flag.Annotations[key] = values
}

func addTwin(flag *pflag.Flag) {
	twin := variablePrefix + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
	names := append([]string{twin}, flag.Annotations[variables]...)
	annotate(flag, variables, names...)
	flag.Usage += "\n$" + strings.Join(names, ", $")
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
