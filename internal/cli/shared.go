package cli

import (
	"fmt"

	"github.com/spf13/pflag"
)

// shared is the annotation of a flag that a leader publishes.
const shared = "shared"

// Shared declares flags that a leader publishes on its Lease, for plan and doctor
// to take over. They must hold no secret, and must not say where one is sent.
func (f FlagSet) Shared(declare func(FlagSet)) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags.SortFlags = false
	declare(FlagSet{flags})
	flags.VisitAll(func(flag *pflag.Flag) { annotate(flag, shared) })
	f.AddFlagSet(flags)
}

// SharedValues returns the value of each shared flag, by its name.
func (f FlagSet) SharedValues() map[string]string {
	values := map[string]string{}
	f.VisitAll(func(flag *pflag.Flag) {
		if _, isShared := flag.Annotations[shared]; isShared {
			values[flag.Name] = flag.Value.String()
		}
	})
	return values
}

// Adopt gives the leader's values to the shared flags that were not given here. It
// returns the leader's settings that still differ from ours.
func (f FlagSet) Adopt(leaders map[string]string) (differences []string) {
	ours := f.SharedValues()
	f.VisitAll(func(flag *pflag.Flag) {
		our, isShared := ours[flag.Name]
		value, isPublished := leaders[flag.Name]
		if !isShared || !isPublished || value == our {
			return
		}
		if flag.Changed || flag.Value.Set(value) != nil {
			differences = append(differences, Setting(flag.Name, value))
		}
	})
	return differences
}

// Setting spells a flag with its value, for a message.
func Setting(name, value string) string {
	if value == "" {
		return "no --" + name
	}
	return fmt.Sprintf("--%s=%.200s", name, value)
}
