package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Output is the flag of the commands that explain.
type Output struct {
	Format string `name:"output" short:"o" default:"text" enum:"text,json" help:"One of text, json."`
}

// Explanation is a command's result. Its exported fields are its JSON form.
type Explanation interface {
	// Text writes it for people.
	Text(page *Page)
	// Status is nil for success, else a Status.
	Status() error
}

// Print writes an explanation to standard output, and returns its Status.
func (o Output) Print(explanation Explanation) error {
	if err := o.write(os.Stdout, explanation); err != nil {
		return fmt.Errorf("writing the result: %w", err)
	}
	return explanation.Status()
}

func (o Output) write(w io.Writer, explanation Explanation) error {
	if o.Format == "json" {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(explanation)
	}
	page := &Page{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)}
	explanation.Text(page)
	return page.columns.Flush()
}

// Page is text in aligned columns.
type Page struct{ columns *tabwriter.Writer }

// Row writes one line. A Node's text cannot break the columns or drive the terminal.
func (p *Page) Row(cells ...string) {
	for i, cell := range cells {
		cells[i] = strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, cell)
	}
	_, _ = fmt.Fprintln(p.columns, strings.Join(cells, "\t")) // Flush reports a failure.
}
