package deployer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/lockstep-secrets/lockstep/internal/check"
	"github.com/lockstep-secrets/lockstep/internal/check/chart"
)

type helmfileSetting struct {
	Name, File string
	Value      json.RawMessage
	Values     []any
}

type helmfileState struct {
	Repositories []struct {
		Name, URL string
		OCI       bool
	}
	Releases []struct {
		Name, Namespace, Chart string
		Version                json.RawMessage
		Installed              *bool
		Values                 []json.RawMessage
		Set, SetString         []helmfileSetting
	}
}

// dynamic is what only helmfile itself can work out.
var dynamic = regexp.MustCompile(`(?m)\{\{|\.gotmpl|^(bases|helmfiles):|^[\s-]*(secrets|inherit|condition):|ref\+\w+://`)

func helmfile(path, text string) (*Input, error) {
	if dynamic.MatchString(text) {
		var out bytes.Buffer
		build := exec.Command("helmfile", "--file", path, "build", "--embed-values")
		if build.Stdout = &out; build.Run() != nil {
			return nil, fmt.Errorf("it uses templates or secrets, so `helmfile --file %s build --embed-values` must work, and it does not", path)
		}
		text = out.String()
	}
	input, repositories := &Input{}, map[string]string{}
	for _, document := range chart.Documents(text) {
		var state helmfileState
		if err := decode(document, &state); err != nil {
			return nil, err
		}
		dir := filepath.Dir(path)
		if source := regexp.MustCompile(`(?m)^#\s+Source: (.+)$`).FindStringSubmatch(document); source != nil && filepath.IsAbs(source[1]) {
			dir = filepath.Dir(source[1])
		}
		for _, r := range state.Repositories {
			if repositories[r.Name] = r.URL; r.OCI {
				repositories[r.Name] = "oci://" + strings.TrimPrefix(r.URL, "oci://")
			}
		}
		for _, spec := range state.Releases {
			if spec.Installed != nil && !*spec.Installed {
				continue
			}
			r := Release{Name: spec.Name, Namespace: spec.Namespace, Deployer: check.Helm, Reference: locate(dir, spec.Chart, scalar(spec.Version), repositories)}
			for _, entry := range spec.Values {
				var file string
				var inline chart.Values
				if json.Unmarshal(entry, &file) == nil {
					r.with(chart.Flags{ValueFiles: []string{relative(dir, file)}})
				} else if json.Unmarshal(entry, &inline) == nil {
					r.Values = r.Values.With(inline)
				} else {
					r.Err = errors.New("an entry of values is neither a file nor a mapping")
				}
			}
			for _, s := range spec.Set {
				list, _ := json.Marshal(s.Values) // it was decoded from JSON
				switch {
				case s.File != "":
					r.with(chart.Flags{FileValues: setting(s.Name, relative(dir, s.File))})
				case s.Values != nil:
					r.with(chart.Flags{JSONValues: []string{s.Name + "=" + string(list)}})
				default:
					r.with(chart.Flags{Values: setting(s.Name, scalar(s.Value))})
				}
			}
			for _, s := range spec.SetString {
				r.with(chart.Flags{StringValues: setting(s.Name, scalar(s.Value))})
			}
			input.Releases = append(input.Releases, r)
		}
	}
	return input, nil
}

// scalar gives a string, number or boolean as text.
func scalar(raw json.RawMessage) (text string) {
	if json.Unmarshal(raw, &text) != nil {
		return cmp.Or(text, string(raw))
	}
	return text
}
