package main

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"
)

// printable writes whatever could steer a terminal as a Go escape: control
// characters, direction marks and bytes that are not UTF-8.
func printable(text string) string {
	var b strings.Builder
	for text != "" {
		r, size := utf8.DecodeRuneInString(text)
		if char := text[:size]; strconv.IsGraphic(r) && utf8.ValidString(char) {
			b.WriteString(char)
		} else {
			b.WriteString(strings.Trim(strconv.Quote(char), `"`))
		}
		text = text[size:]
	}
	return b.String()
}

// credentials matches the password of a URL, and of a "password=" setting. It
// takes too much rather than too little, since the text may be malformed.
var credentials = regexp.MustCompile(`(?i)(:/+[^:@\s]*:|\b[\w.-]+:\b)(?:\\"|[^"])*(@)|(password\s*=)(?:\\"|[^"])*`)

// errorLine returns an error as one line that is safe to show. Errors repeat
// arguments, and a database URL can be given in the wrong place.
func errorLine(err error) string {
	line := strings.Join(strings.Fields(err.Error()), " ")
	return printable(credentials.ReplaceAllString(line, "${1}${3}xxxxx${2}"))
}

// A table is rows of untrusted text.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// write aligns the columns, and shows an empty cell as a dash.
func (t table) write(w io.Writer) {
	tw := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(printable(cell), "-")
		}
		fmt.Fprintln(tw, strings.Join(cells, "\t"))
	}
	_ = tw.Flush() // run reports a failed write
}

// grouped writes a count as "10,000".
func grouped(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", grouped(n/1000), n%1000)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return grouped(n) + " " + noun
}

func percent(rate float64) string { return fmt.Sprintf("%.4g%%", 100*rate) }
