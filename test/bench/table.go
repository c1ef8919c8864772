package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

const mebibyte = 1 << 20

// quantity is a figure and how it reads. The zero value is an empty cell.
type quantity struct {
	value float64
	text  string
}

func number(value float64, unit string) quantity {
	decimals := 0
	if size := math.Abs(value); value != math.Trunc(value) && size < 100 {
		decimals = min(2, 2-int(math.Floor(math.Log10(size))))
	}
	return quantity{value, strconv.FormatFloat(value, 'f', decimals, 64) + unit}
}

func count(n int) quantity             { return number(float64(n), "") }
func times(ratio float64) quantity     { return number(ratio, "×") }
func millicores(mean float64) quantity { return number(mean, " millicores") }
func memory(bytes float64) quantity    { return quantity{bytes, number(bytes/mebibyte, " MiB").text} }
func fileSize(bytes int) quantity      { return number(float64(bytes)/1e6, " MB") }

func span(d time.Duration) quantity {
	if d < time.Second {
		return quantity{d.Seconds(), number(float64(d)/float64(time.Millisecond), " ms").text}
	}
	return number(d.Seconds(), " s")
}

// target is a bound on a row. The zero value sets no bound.
type target struct {
	text string
	met  func(row) bool
}

func under(limit quantity) target {
	return target{"under " + limit.text, func(r row) bool { return r.ours.value < limit.value }}
}

func atMost(limit quantity) target {
	return target{"at most " + limit.text, func(r row) bool { return r.ours.value <= limit.value }}
}

func none() target {
	return target{"0", func(r row) bool { return r.ours.value == 0 }}
}

func ratioAtLeast(ratio float64) target {
	return target{"ratio at least " + times(ratio).text, func(r row) bool { return r.baseline.value >= ratio*r.ours.value }}
}

func (t target) and(other target) target {
	return target{t.text + ", " + other.text, func(r row) bool { return t.met(r) && other.met(r) }}
}

type row struct {
	measure               string
	ours, baseline, tuned quantity
	target                target
}

// set fills a contender's column.
func (r *row) set(who contender, figure quantity) {
	*[]*quantity{ycNode: &r.ours, upstream: &r.baseline, tunedUpstream: &r.tuned}[who] = figure
}

func (r row) ratio(theirs quantity) string {
	if theirs.text == "" || r.ours.value == 0 {
		return ""
	}
	return times(theirs.value / r.ours.value).text
}

func (r row) cells() []string {
	var verdict string
	switch {
	case r.target.met == nil:
	case r.target.met(r):
		verdict = "met"
	default:
		verdict = "**missed**"
	}
	return []string{r.measure, r.ours.text, r.baseline.text, r.ratio(r.baseline), r.tuned.text, r.ratio(r.tuned), r.target.text, verdict}
}

func table(rows []row) string {
	var text strings.Builder
	text.WriteString("| Measure | yc-node | Baseline | Ratio | Tuned | Ratio | Target | Result |\n|---|--:|--:|--:|--:|--:|---|---|\n")
	for _, r := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(r.cells(), " | "))
	}
	return text.String()
}
