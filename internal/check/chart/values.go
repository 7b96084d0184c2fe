package chart

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	commonutil "helm.sh/helm/v4/pkg/chart/common/util"
	helmchart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	helmvalues "helm.sh/helm/v4/pkg/cli/values"
	"helm.sh/helm/v4/pkg/getter"
)

// Values is a tree of chart values.
type Values map[string]any

// Flags are Helm's -f and --set flags.
type Flags = helmvalues.Options

// FromFlags reads values as Helm does.
func FromFlags(flags Flags) (Values, error) {
	values, err := flags.MergeValues(getter.Getters())
	var missing *os.PathError
	switch {
	case err == nil || errors.As(err, &missing):
		return values, err
	case strings.HasPrefix(err.Error(), "failed to parse "):
		name, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "failed to parse "), ": ")
		return nil, withoutValues(name, err)
	}
	return nil, errors.New("a --set flag cannot be read: it takes PATH=VALUE, and a comma in a value needs a backslash")
}

// ParseValues reads a values file.
func ParseValues(name string, text []byte) (Values, error) {
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil {
		return nil, withoutValues(name, err)
	}
	return values, nil
}

// With gives a deep copy with others merged over it.
func (v Values) With(others ...Values) Values {
	merged := map[string]any(v)
	for _, other := range others {
		merged = loader.MergeMaps(merged, other)
	}
	return deepCopy(merged).(map[string]any)
}

func deepCopy(value any) any {
	switch value := value.(type) {
	case map[string]any:
		copied := make(map[string]any, len(value))
		for key, item := range value {
			copied[key] = deepCopy(item)
		}
		return copied
	case []any:
		copied := make([]any, len(value))
		for i, item := range value {
			copied[i] = deepCopy(item)
		}
		return copied
	}
	return value
}

// Knob is one value of a chart.
type Knob struct {
	Path  []string
	Value any // nil if only the templates mention it
	Given bool
}

func (k Knob) String() string { return strings.Join(k.Path, ".") }

// Set gives the values that set just this one.
func (k Knob) Set(value any) Values {
	for _, name := range slices.Backward(k.Path) {
		value = map[string]any{name: value}
	}
	return value.(map[string]any)
}

var mention = regexp.MustCompile(`\.Values((?:\.\w+)+)`)

// Knobs lists the chart's values, with those that its templates read but values.yaml leaves out.
func (c *Chart) Knobs(given Values) []Knob {
	all := map[string]Knob{}
	var add func(path []string, value any, given bool)
	add = func(path []string, value any, given bool) {
		k := Knob{Path: slices.Clone(path), Value: value, Given: given}
		if table, ok := value.(map[string]any); ok {
			for name, item := range table {
				add(append(path, name), item, given)
			}
		}
		all[k.String()] = k
	}
	walk(c.Chart, nil, func(sub *helmchart.Chart, prefix []string) {
		for _, t := range sub.Templates {
			for _, found := range mention.FindAllSubmatch(t.Data, -1) {
				add(slices.Concat(prefix, strings.Split(string(found[1][1:]), ".")), nil, false)
			}
		}
	})
	walk(c.Chart, nil, func(sub *helmchart.Chart, prefix []string) { add(slices.Clip(prefix), sub.Values, false) })
	merged, _ := commonutil.CoalesceValues(c.Chart, given.With()) // a render has reported any fault
	add(nil, map[string]any(merged), false)
	add(nil, map[string]any(given), true)
	delete(all, "")
	return slices.SortedFunc(maps.Values(all), func(a, b Knob) int { return strings.Compare(a.String(), b.String()) })
}

var word = regexp.MustCompile(`[A-Za-z_][\w-]*`)

// Words lists every word of the partials, of the templates that pass a test, and of the subcharts' conditions.
func (c *Chart) Words(only func([]byte) bool) map[string]bool {
	words := map[string]bool{}
	add := func(text string) {
		for _, w := range word.FindAllString(text, -1) {
			words[w] = true
		}
	}
	walk(c.Chart, nil, func(sub *helmchart.Chart, prefix []string) {
		add(strings.Join(prefix, " "))
		for _, d := range sub.Metadata.Dependencies {
			add(fmt.Sprint(d.Condition, " tags ", d.Tags))
		}
		for _, t := range sub.Templates {
			if isPartial(t.Name) || only(t.Data) {
				add(string(t.Data))
			}
		}
	})
	return words
}

// CIValues returns the files that chart-testing would install the chart with.
func (c *Chart) CIValues() map[string][]byte {
	files := map[string][]byte{}
	for _, f := range c.Files {
		if ok, _ := path.Match("ci/*-values.yaml", f.Name); ok {
			files[f.Name] = f.Data
		}
	}
	// .helmignore usually hides them from the loader.
	if c.Dir != "" {
		names, _ := fs.Glob(os.DirFS(c.Dir), "ci/*-values.yaml") // the pattern is valid
		for _, name := range names {
			if text, err := fs.ReadFile(os.DirFS(c.Dir), name); err == nil {
				files[name] = text
			}
		}
	}
	return files
}
