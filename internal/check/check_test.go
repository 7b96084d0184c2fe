package check

import (
	"cmp"
	"fmt"
	"os"
	"testing"

	"github.com/lockstep-secrets/lockstep/internal/check/chart"
)

func run(t testing.TB, path, previous string) (rules []string) {
	t.Helper()
	s := Subject{Release: chart.Release{Name: "r", Namespace: "ns"}, Deployer: Any, Warn: func(string) {}}
	var err error
	if s.Chart, err = chart.Load(chart.Reference{Chart: path}); err == nil && previous != "" {
		s.Previous, err = chart.Load(chart.Reference{Chart: previous})
	}
	if err != nil {
		t.Fatal(err)
	}
	all, err := Chart(s)
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range all {
		rules = append(rules, fmt.Sprint(f.Severity, " ", f.Rule))
	}
	return rules
}

func TestExamples(t *testing.T) {
	const dir = "../../examples/"
	for _, c := range []struct{ chart, previous, want string }{
		{"lookup", "", "[error regenerates-offline]"},
		{"install-only", "", "[error regenerates-offline error vanishes]"},
		{"fixed", "", "[]"},
		{"fixed", dir + "lookup", "[note vanishes]"},
	} {
		if got := fmt.Sprint(run(t, dir+c.chart, c.previous)); got != c.want {
			t.Errorf("%s: got %s, want %s", c.chart, got, c.want)
		}
	}
}

// BenchmarkChart checks the chart that CHART names, or an example.
func BenchmarkChart(b *testing.B) {
	for b.Loop() {
		run(b, cmp.Or(os.Getenv("CHART"), "../../examples/fixed"), "")
	}
}
