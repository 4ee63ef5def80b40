package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// console sends results to standard output, and everything else to standard error.
type console struct {
	stdout, stderr io.Writer
	json           bool
}

// result prints one line: value with --json, and else text.
func result[T any](c console, value T, text string) error {
	if c.json {
		return writeJSON(c.stdout, value)
	}
	_, err := fmt.Fprintln(c.stdout, printable(text))
	return err
}

// detail prints a line that --json leaves out, as that prints one object.
func (c console) detail(text string) error {
	if c.json {
		return nil
	}
	return result(c, text, text)
}

func (c console) notef(format string, args ...any) {
	_, _ = fmt.Fprintln(c.stderr, printable(fmt.Sprintf(format, args...)))
}

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printable keeps users' text from starting a line of its own or steering the terminal.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

// column quotes text that could otherwise be taken for two columns, or for other text.
func column(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == '"' || r == '\\' || !unicode.IsGraphic(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// nullIfEmpty makes a missing value a JSON null.
func nullIfEmpty(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
