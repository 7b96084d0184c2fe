package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Edit sets some strings in one mapping of one document. The mapping is made if it is missing.
type Edit struct {
	Document int
	Path     []string
	Values   map[string]string
}

// splice replaces a part of a file.
type splice struct {
	from, to int
	text     string
}

// Apply edits a file and leaves every other byte as it is: comments, order, quoting and line ends.
func Apply(raw []byte, edits []Edit) ([]byte, error) {
	if len(edits) == 0 {
		return raw, nil
	}
	if bytes.IndexByte(raw, 0) >= 0 {
		return nil, errors.New("a UTF-16 file cannot be edited in place; save it as UTF-8")
	}
	documents, err := Parse(raw)
	if err != nil {
		return nil, err
	}
	f := newFile(raw)
	var splices []splice
	for _, e := range edits {
		d := documents[e.Document]
		more, err := f.plan(d.Node, e)
		if splices = append(splices, more...); err != nil {
			return nil, err
		}
		for name, value := range e.Values {
			setField(d.Object, value, append(slices.Clone(e.Path), name))
		}
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.from, b.from) })
	var out []byte
	at := 0
	for _, s := range splices {
		out, at = append(append(out, raw[at:max(at, s.from)]...), s.text...), s.to
	}
	out = append(out, raw[at:]...)
	// Anchors, folded lines and the like can defeat an edit by position, so the result must prove itself.
	again, err := Parse(out)
	for i, d := range documents {
		if err != nil || len(again) != len(documents) || !reflect.DeepEqual(d.Object, again[i].Object) {
			return nil, At(documents[edits[0].Document].Line(edits[0].Path...), "this cannot be edited in place; write it with no anchors, and each value on one line")
		}
	}
	return out, nil
}

func setField(fields map[string]any, value string, path []string) {
	for _, name := range path[:len(path)-1] {
		inner, ok := fields[name].(map[string]any)
		if !ok {
			inner = map[string]any{}
			fields[name] = inner
		}
		fields = inner
	}
	_ = unstructured.SetNestedField(fields, value, path[len(path)-1]) // one level cannot fail
}

type file struct {
	raw     []byte
	lines   []int // where each begins
	newline string
}

func newFile(raw []byte) *file {
	f := &file{raw: raw, lines: []int{len(raw) - len(bytes.TrimPrefix(raw, []byte("\ufeff")))}, newline: "\n"}
	for i, c := range raw {
		if c == '\n' {
			f.lines = append(f.lines, i+1)
		}
	}
	if f.lines = append(f.lines, len(raw)); bytes.Contains(raw, []byte("\r\n")) {
		f.newline = "\r\n"
	}
	return f
}

func (f *file) offset(node *yaml.Node) int {
	start := f.lines[min(node.Line, len(f.lines))-1]
	line := []rune(string(f.raw[start:f.lines[min(node.Line, len(f.lines)-1)]]))
	return start + len(string(line[:min(node.Column-1, len(line))]))
}

var token = regexp.MustCompile(`^("(\\.|[^"\\])*"|'(''|[^'])*'|[|>][+-]?\s*\n\s*\S+)`)

// replace overwrites a scalar, and keeps it unquoted if it was and can be.
func (f *file) replace(node *yaml.Node, text string) splice {
	from := f.offset(node)
	if node.Style != 0 {
		return splice{from, from + len(token.Find(f.raw[from:])), text}
	}
	if node.Value == "" {
		text = " " + text
	}
	return splice{from, min(from+len(node.Value), len(f.raw)), text}
}

var (
	plainText = regexp.MustCompile(`^[A-Za-z][\w./+=-]*$`)
	keyword   = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

func scalar(value string, plain bool) string {
	if plain && plainText.MatchString(value) && !keyword.MatchString(value) {
		return value
	}
	quoted, _ := json.Marshal(value) // a string always encodes
	return string(quoted)
}

func (f *file) plan(node *yaml.Node, e Edit) (splices []splice, _ error) {
	path := e.Path
	for ; len(path) > 0 && field(node, path[0]) != nil; path = path[1:] {
		node = field(node, path[0])
	}
	block := node.Kind == yaml.MappingNode && node.Style&yaml.FlowStyle == 0
	var added []string
	for _, name := range slices.Sorted(maps.Keys(e.Values)) {
		if old := field(node, name); old != nil && len(path) == 0 {
			splices = append(splices, f.replace(old, scalar(e.Values[name], old.Style == 0)))
		} else {
			added = append(added, scalar(name, block)+": "+scalar(e.Values[name], block))
		}
	}
	for _, name := range slices.Backward(path) {
		if block {
			for i := range added {
				added[i] = "  " + added[i]
			}
			added = slices.Insert(added, 0, scalar(name, true)+":")
		} else {
			added = []string{scalar(name, false) + ": {" + strings.Join(added, ", ") + "}"}
		}
	}
	switch at := f.offset(node); {
	case len(added) == 0:
	case block:
		// Before the first key, and before the comment that belongs to it.
		first := node.Content[0]
		line := first.Line - 1
		for line > 0 && bytes.HasPrefix(bytes.TrimSpace(f.raw[f.lines[line-1]:f.lines[line]]), []byte("#")) {
			line--
		}
		indent := strings.Repeat(" ", first.Column-1)
		splices = append(splices, splice{f.lines[line], f.lines[line], indent + strings.Join(added, f.newline+indent) + f.newline})
	case node.Kind == yaml.MappingNode:
		text := strings.Join(added, ", ")
		if len(node.Content) > 0 {
			text += ", "
		}
		splices = append(splices, splice{at + 1, at + 1, text})
	case node.Tag == "!!null":
		splices = append(splices, f.replace(node, "{"+strings.Join(added, ", ")+"}"))
	default:
		return nil, At(node.Line, "a mapping was expected here")
	}
	return splices, nil
}
