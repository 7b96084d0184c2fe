package manifest

import (
	"regexp"
	"strings"
)

var (
	assignment = regexp.MustCompile(`^[ \t]*(?:export[ \t]+)?([-._a-zA-Z0-9]+)[ \t]*=`)
	quoted     = regexp.MustCompile(`^[ \t]*('[^']*'|"(?s:\\.|[^"\\])*")[ \t]*(?:#.*)?(?:\n|$)`)
	comment    = regexp.MustCompile(`[ \t]#.*`)
	// special finds an escape, or what some tools would expand.
	special = regexp.MustCompile(`(?s)\\.|\$[{(]`)
	escapes = map[string]string{`\n`: "\n", `\r`: "\r", `\t`: "\t", `\"`: `"`, `\\`: `\`, `\$`: "$"}
)

// ParseEnv reads a .env file. Where the tools that read such files disagree, it refuses to guess.
func ParseEnv(raw []byte) (map[string][]byte, error) {
	text, err := Text(raw)
	values, lines := map[string][]byte{}, map[string]int{}
	for line := 1; text != "" && err == nil; {
		first, _, _ := strings.Cut(text, "\n")
		length := min(len(first)+1, len(text))
		if trimmed := strings.TrimSpace(first); trimmed != "" && trimmed[0] != '#' {
			head := assignment.FindStringSubmatch(first)
			if head == nil {
				return nil, At(line, "this is not NAME=VALUE")
			}
			if earlier := lines[head[1]]; earlier != 0 {
				return nil, At(line, "this name is also on line %d", earlier)
			}
			var value string
			value, length, err = envValue(text[len(head[0]):], line)
			values[head[1]], lines[head[1]], length = []byte(value), line, len(head[0])+length
		}
		line, text = line+strings.Count(text[:length], "\n"), text[length:]
	}
	return values, err
}

// envValue reads the value at the start of a text, and says how much of the text that took.
func envValue(text string, line int) (value string, length int, err error) {
	const expands = "some tools would expand ${ or $( here; put the value in single quotes"
	if found := quoted.FindStringSubmatch(text); found != nil {
		if value = found[1][1 : len(found[1])-1]; found[1][0] == '"' {
			value = special.ReplaceAllStringFunc(value, func(match string) string {
				if match[0] == '$' {
					err = At(line, expands)
				} else if escapes[match] == "" {
					err = At(line, "this value has a backslash that is no known escape; put it in single quotes")
				}
				return escapes[match]
			})
		}
		return value, len(found[0]), err
	}
	first, _, _ := strings.Cut(text, "\n")
	switch value = strings.TrimSpace(comment.ReplaceAllString(first, "")); {
	case strings.HasPrefix(value, `"`), strings.HasPrefix(value, "'"), strings.HasPrefix(value, "`"):
		err = At(line, "this value's quote is not closed, or has text after it")
	case strings.Contains(value, "${"), strings.Contains(value, "$("):
		err = At(line, expands)
	}
	return value, min(len(first)+1, len(text)), err
}
