package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"
)

// Explanation is a command's result. Its exported fields are its JSON form.
type Explanation interface {
	// Text writes it for people.
	Text(page *Page)
	// Status is nil for success, else a StatusError.
	Status() error
}

func write(w io.Writer, format string, explanation Explanation) error {
	if format == "json" {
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

// Note writes a line under the table.
func (p *Page) Note(format string, args ...any) { p.Row(fmt.Sprintf(format, args...)) }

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
