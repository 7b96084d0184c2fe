package chart

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	helmchart "helm.sh/helm/v4/pkg/chart/v2"
)

// Failure is a template that does not render. Helm's own message may quote a value, so this keeps only what cannot.
type Failure struct {
	File, Line string
	Cause      string
}

func (f *Failure) Error() string {
	if f.File == "" {
		return "a template fails: " + f.Cause
	}
	return fmt.Sprintf("%s fails at line %s: %s", f.File, f.Line, f.Cause)
}

var (
	location = regexp.MustCompile(`([^\s("]+/templates/[^\s:"]+):(\d+)`)
	harmless = regexp.MustCompile(`nil pointer evaluating [\w{} .]+|function "\w+" not defined|wrong type for value; expected [\w{}.\[\] ]+; got [\w{}.\[\] ]+|` +
		`can't evaluate field \w+ in type [\w{}.\[\] ]+|no template "[\w.-]+"|index of untyped nil|invalid value; expected \w+|unexpected EOF|unclosed action|` +
		`incompatible types for comparison|nested reference name|exceeded maximum template depth|repeat would make more than \d+ MiB`)
	// named finds what a harmless message names, which comes from a value if that went through tpl.
	named   = regexp.MustCompile(`(?:function "|no template "|field |evaluating .*\.)([\w.-]+)`)
	message = regexp.MustCompile(`(?s)^(?:execution|parse) error at \([^)]*\): (.*)`)
	line    = regexp.MustCompile(`line \d+`)
	pointer = regexp.MustCompile(`at '([^']*)': ((?:missing propert(?:y|ies)|additional propert(?:y|ies)) [^\n]*|got \w+, want [\w ]+)?`)
)

func (c *Chart) failure(err error) error {
	text := err.Error()
	f := &Failure{Cause: "the message is not shown, since it may hold a value; `helm template` prints it"}
	if found := location.FindStringSubmatch(text); found != nil {
		f.File, f.Line = found[1], found[2]
	}
	said := message.FindStringSubmatch(text)
	switch cause := harmless.FindString(text); {
	case cause == "nested reference name" || cause == "exceeded maximum template depth":
		f.Cause = "a template includes itself without end"
	case cause != "":
		if name := named.FindStringSubmatch(cause); name == nil || c.has(`\b`+regexp.QuoteMeta(name[1])+`\b`) {
			f.Cause = cause
		}
	case said != nil && (strings.HasPrefix(text, "parse") || c.says(strings.TrimSpace(said[1]))):
		f.Cause = strings.Join(strings.Fields(said[1]), " ")
	}
	return f
}

// says reports whether a text is the fixed message of a fail or a required, and so was not made from a value.
func (c *Chart) says(text string) bool {
	return c.has(`\b(fail|required)[\s(]*["` + "`" + `](\s|\\n)*` + regexp.QuoteMeta(text))
}

// has reports whether a template matches a pattern.
func (c *Chart) has(pattern string) (found bool) {
	literal, err := regexp.Compile(pattern)
	walk(c.Chart, nil, func(c *helmchart.Chart, _ []string) {
		for _, t := range c.Templates {
			found = found || err == nil && literal.Match(t.Data)
		}
	})
	return found
}

func invalidValues(err error) error {
	var places []string
	for _, found := range pointer.FindAllStringSubmatch(err.Error(), 10) {
		place := "." + strings.ReplaceAll(strings.TrimPrefix(found[1], "/"), "/", ".")
		if found[2] != "" {
			place += " (" + found[2] + ")"
		}
		places = append(places, place)
	}
	if places == nil {
		return errors.New("the values do not fit the chart or its schema; `helm template` says how")
	}
	return fmt.Errorf("the values do not meet the chart's schema at %s; correct them, or give --skip-schema-validation", strings.Join(slices.Compact(places), ", "))
}

func withoutValues(what string, err error) error {
	if at := line.FindString(err.Error()); at != "" {
		return fmt.Errorf("%s is not valid YAML, at %s", what, at)
	}
	return fmt.Errorf("%s is not a valid YAML mapping", what)
}
