// Package manifest reads files as people save them. They may hold Secrets, so an error gives a line and never quotes it.
package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// maxSize bounds one file or stream.
const maxSize = 64 << 20

// At makes an error for a line.
func At(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

// ReadAll reads a stream up to maxSize.
func ReadAll(r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if len(raw) > maxSize {
		return nil, fmt.Errorf("it is larger than %d MiB", maxSize>>20)
	}
	return raw, err
}

// Text gives a file as UTF-8 with plain line ends and no byte order mark.
func Text(raw []byte) (string, error) {
	if !bytes.HasPrefix(raw, []byte{0xff, 0xfe}) && !bytes.HasPrefix(raw, []byte{0xfe, 0xff}) && !utf8.Valid(raw) {
		line := 1
		for text := range bytes.Lines(raw) {
			if !utf8.Valid(text) {
				break
			}
			line++
		}
		return "", At(line, "this is not UTF-8")
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded)), err
}

// Document is one object of a file.
type Document struct {
	*unstructured.Unstructured
	// Node has the positions in the file's Text.
	Node *yaml.Node
}

// Parse reads YAML or JSON with any number of objects. It skips empty documents and opens lists.
func Parse(raw []byte) ([]Document, error) {
	text, err := Text(raw)
	if err != nil {
		return nil, err
	}
	nodes, err := jsonNodes(text)
	if nodes == nil {
		nodes, err = yamlNodes(text)
	}
	var documents []Document
	for i := 0; i < len(nodes) && err == nil; i++ {
		documents, err = add(documents, nodes[i])
	}
	return documents, err
}

var errorLine = regexp.MustCompile(`line (\d+)`)

func yamlNodes(text string) (nodes []*yaml.Node, _ error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nodes, nil
		case err != nil:
			return nil, At(lineOf(err, text), "this is not valid YAML; a value with a special character needs quotes")
		}
		nodes = append(nodes, document.Content...)
	}
}

func lineOf(err error, text string) int {
	if _, anchor, ok := strings.Cut(err.Error(), "unknown anchor '"); ok {
		before, _, _ := strings.Cut(text, "*"+strings.TrimSuffix(anchor, "' referenced"))
		return 1 + strings.Count(before, "\n")
	}
	line := 1
	if found := errorLine.FindStringSubmatch(err.Error()); found != nil {
		line, _ = strconv.Atoi(found[1])
	}
	return line
}

var jsonEscape = regexp.MustCompile(`\\u[dD][89abAB]..\\u....|\\.`)

// jsonNodes reads JSON values that follow each other, which YAML does not allow. It returns nil for any other text.
func jsonNodes(text string) (nodes []*yaml.Node, _ error) {
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil, nil
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	for decoder.More() {
		var value json.RawMessage
		if decoder.Decode(&value) != nil {
			return nil, nil
		}
		before := text[:int(decoder.InputOffset())-len(value)]
		// YAML knows no surrogate pairs, and no tabs for indentation. The padding keeps every position.
		plain := jsonEscape.ReplaceAllStringFunc(strings.ReplaceAll(string(value), "\t", " "), func(escape string) string {
			var decoded string
			if len(escape) == 12 && json.Unmarshal([]byte(`"`+escape+`"`), &decoded) == nil || escape == `\/` && json.Unmarshal([]byte(`"/"`), &decoded) == nil {
				return decoded
			}
			return escape
		})
		parsed, err := yamlNodes(strings.Repeat("\n", strings.Count(before, "\n")) + strings.Repeat(" ", len(before)-1-strings.LastIndex(before, "\n")) + plain)
		if nodes = append(nodes, parsed...); err != nil {
			return []*yaml.Node{}, err
		}
	}
	if rest := strings.TrimSpace(text[decoder.InputOffset():]); rest != "" {
		return []*yaml.Node{}, At(1+strings.Count(text[:strings.LastIndex(text, rest)], "\n"), "this bracket closes nothing")
	}
	return nodes, nil
}

func add(documents []Document, node *yaml.Node) (_ []Document, err error) {
	if node.Tag == "!!null" {
		return documents, nil
	}
	kind := field(node, "kind")
	if kind == nil {
		return nil, At(node.Line, "this is not a Kubernetes object: it has no kind")
	}
	if items := field(node, "items"); items != nil && strings.HasSuffix(kind.Value, "List") {
		for i := 0; i < len(items.Content) && err == nil; i++ {
			documents, err = add(documents, items.Content[i])
		}
		return documents, err
	}
	budget := 1_000_000
	resolved, err := resolve(node, &budget)
	if err != nil {
		return nil, err
	}
	// Kubernetes reads YAML 1.1, in which an unquoted "yes" is true. Its own reader must have the last word.
	var fields map[string]any
	if encoded, err := yaml.Marshal(resolved); err != nil || kubeyaml.Unmarshal(encoded, &fields) != nil {
		return nil, At(node.Line, "Kubernetes could not read this object")
	}
	return append(documents, Document{&unstructured.Unstructured{Object: fields}, node}), nil
}

// resolve copies a node with its aliases written out, and refuses a key that is given twice.
func resolve(node *yaml.Node, budget *int) (_ *yaml.Node, err error) {
	if *budget--; node.Kind == yaml.AliasNode {
		*budget -= 100
		node = node.Alias
	}
	if *budget < 0 {
		return nil, At(node.Line, "this object has more than a million nodes once its aliases are written out, each of which counts as a hundred")
	}
	clone := &yaml.Node{Kind: node.Kind, Style: node.Style, Value: node.Value, Content: make([]*yaml.Node, len(node.Content))}
	if node.Style&yaml.TaggedStyle != 0 {
		clone.Tag = node.Tag
	}
	seen := map[string]int{}
	for i, child := range node.Content {
		if node.Kind == yaml.MappingNode && i%2 == 0 {
			if first := seen[child.Value]; first != 0 && child.Value != "<<" {
				return nil, At(child.Line, "this key is also on line %d", first)
			}
			seen[child.Value] = child.Line
		}
		if clone.Content[i], err = resolve(child, budget); err != nil {
			return nil, err
		}
	}
	return clone, nil
}

// field follows keys down from a node. It returns nil if one is missing.
func field(node *yaml.Node, path ...string) *yaml.Node {
	for _, name := range path {
		if node = entry(node, name); node == nil {
			return nil
		}
	}
	return node
}

func entry(mapping *yaml.Node, name string) *yaml.Node {
	for i := 0; mapping.Kind == yaml.MappingNode && i+1 < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == name {
			return mapping.Content[i+1]
		}
	}
	return nil
}

// Line is that of a field, or of the nearest one above it that is there.
func (d Document) Line(path ...string) int {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if node := field(d.Node, path...); node != nil {
			return node.Line
		}
	}
	return d.Node.Line
}
