package cli

import (
	"cmp"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

const variablePrefix = "YC_NODE_"

// serviceLink matches what the kubelet sets for a Service named like yc-node-metrics.
var serviceLink = regexp.MustCompile(`_(SERVICE_HOST|SERVICE_PORT(_\w+)?|PORT|PORT_\d+_\w+)$`)

// warnOfUnknownVariables names each variable that looks like ours and is not: a
// mistyped YC_NODE_DRY_RUN would otherwise run live. Values may be secrets, and
// are not logged.
func warnOfUnknownVariables(root *cobra.Command, log *slog.Logger) {
	var known []string
	collect := func(flag *pflag.Flag) { known = append(known, flag.Annotations[variables]...) }
	root.PersistentFlags().VisitAll(collect)
	for _, command := range root.Commands() {
		command.Flags().VisitAll(collect)
	}
	for _, assignment := range os.Environ() {
		name, _, _ := strings.Cut(assignment, "=")
		upper := strings.ToUpper(name)
		if !strings.HasPrefix(upper, variablePrefix) || slices.Contains(known, name) || serviceLink.MatchString(name) {
			continue
		}
		nearest := slices.MinFunc(known, func(a, b string) int {
			return cmp.Compare(levenshtein.ComputeDistance(upper, a), levenshtein.ComputeDistance(upper, b))
		})
		log.Warn("ignoring the unknown variable " + name + "; the nearest is " + nearest)
	}
}
