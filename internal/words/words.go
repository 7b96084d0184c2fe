// Package words puts names and numbers into messages.
package words

import (
	"fmt"
	"strings"
	"unicode"
)

// Count puts a number before a noun, in the plural if it must be.
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}

// Few lists some names, and counts those past the fifth.
func Few(names []string) string {
	if len(names) > 5 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:5], ", "), len(names)-5)
	}
	return strings.Join(names, ", ")
}

// Printable keeps other people's text from moving the cursor, or posing as a line of ours.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}
