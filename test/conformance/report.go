package main

import (
	"context"
	"errors"
	"fmt"
	"io"
)

// result is how a point's outcome compares with the fake's.
type result string

const (
	same       result = "same"
	allowedFor result = "allowed for"
	differs    result = "DIFFERS"
	notChecked result = "not checked"
)

var errInterrupted = errors.New("interrupted")

// checkAll prints each point as it is checked. It fails for each one that
// a controller relies on, and that differs or whose check could not be finished.
func checkAll(ctx context.Context, f *folder, out io.Writer) error {
	counts := map[result]int{}
	var failures []error
	for _, p := range points() {
		observed, detail := p.check(f, ctx)
		if ctx.Err() != nil {
			return errors.Join(append(failures, errInterrupted)...)
		}
		r := p.resultOf(observed)
		counts[r]++
		fmt.Fprintf(out, "%-12s %s\n", r, p.describe(observed))
		if detail != nil && r != same {
			fmt.Fprintf(out, "%-14s %s\n", "", detail)
		}
		switch {
		case r == differs:
			failures = append(failures, fmt.Errorf("please report this point, which differs and affects %s: %s", p.reliedOnBy, p.name))
		case observed == checkFailed && p.reliedOnBy != nobody:
			failures = append(failures, fmt.Errorf("the check of this point failed, and it affects %s: %s", p.reliedOnBy, p.name))
		}
	}
	fmt.Fprintf(out, "\n%d the same as the fake, %d different but allowed for, %d different and relied on, %d not checked.\n",
		counts[same], counts[allowedFor], counts[differs], counts[notChecked])
	return errors.Join(failures...)
}

func (p point) resultOf(observed outcome) result {
	switch {
	case observed == p.fake:
		return same
	case observed == notSeen || observed == checkFailed:
		return notChecked
	case p.reliedOnBy == nobody:
		return allowedFor
	}
	return differs
}

func (p point) describe(observed outcome) string {
	if r := p.resultOf(observed); r == differs || r == allowedFor {
		return fmt.Sprintf("%s: %s, and in the fake %s", p.name, observed, p.fake)
	}
	return fmt.Sprintf("%s: %s", p.name, observed)
}
