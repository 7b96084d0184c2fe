package status

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/mitchellh/go-wordwrap"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/lockstep-secrets/lockstep/internal/use"
)

// brief is how many of a kind are shown in full before those that are current are only counted.
const brief = 20

// Printer writes a report for people.
type Printer struct {
	Out   io.Writer
	Width int
	Now   time.Time
	All   bool
}

// line writes some text behind a branch of the tree, and wraps it under that.
func (p Printer) line(branch, under, format string, args ...any) {
	text := strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, fmt.Sprintf(format, args...))
	wrapped := wordwrap.WrapString(text, uint(max(p.Width-len([]rune(under)), 20)))
	fmt.Fprintln(p.Out, branch+strings.ReplaceAll(wrapped, "\n", "\n"+under))
}

func (p Printer) age(since time.Time) string { return duration.HumanDuration(max(p.Now.Sub(since), 0)) }

func (p Printer) state(i Item) string {
	text := string(i.State)
	if i.State != Current {
		text += " for " + p.age(i.Since)
	}
	if i.Inferred {
		text += " (inferred)"
	}
	if i.Message != "" {
		text += ": " + i.Message
	}
	return text
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprint(n, " ", noun, "s")
}

func (r *Report) summary() string {
	var parts []string
	for _, state := range slices.Backward(States) {
		if n := r.Counts[state]; n > 0 {
			parts = append(parts, count(n, map[State]string{Pending: "source", Failing: "source", Missing: "object", Held: "pod", Stale: "pod"}[state])+" "+string(state))
		}
	}
	switch {
	case parts != nil:
		return "Unhealthy: " + strings.Join(parts, ", ") + "."
	case r.Verdict == Unknown:
		return "Unknown: nothing is wrong in what could be read."
	}
	return "Healthy: nothing is pending, held, stale or failing."
}

func (p Printer) caveats(r *Report) {
	if r.Operator != Running {
		p.line("", "", "Operator: %s.", r.Operator)
	}
	if r.Inferred {
		p.line("", "", "Answers marked (inferred) rest on timestamps alone.")
	}
	if len(r.Unread) > 0 {
		p.line("", "", "You may not list: %s.", strings.Join(r.Unread, ", "))
	}
}

// Tree writes the verdict, and then each Secret with its sources and users, the worst first.
func (p Printer) Tree(r *Report) {
	p.line("", "", "%s", r.summary())
	p.caveats(r)
	hidden := 0
	for _, s := range r.Secrets {
		if s.State == Current && !p.All && (len(r.Secrets) > brief || s.Kind != use.Secret) {
			hidden++
			continue
		}
		fmt.Fprintln(p.Out)
		for _, source := range s.Sources {
			p.line("", "   ", "%s  %s", source.Name, p.state(source))
		}
		p.secret(s)
	}
	if hidden > 0 {
		fmt.Fprintln(p.Out)
		p.line("", "", "Not shown: %s, all current. --all shows them.", count(hidden, "more object"))
	}
}

func (p Printer) secret(s *Secret) {
	branch, indent, note := "", "", ""
	if len(s.Sources) > 0 {
		branch, indent = "└─ ", "   "
	}
	if s.absent() {
		note = "  does not exist"
	} else if !s.Changed.IsZero() {
		note = "  written " + p.age(s.Changed) + " ago"
	}
	p.line(branch, indent+"   ", "%s -n %s%s", s, s.Namespace, note)
	shown := slices.DeleteFunc(slices.Clone(s.Workloads), func(w *Workload) bool { return w.State == Current && !p.All && len(s.Workloads) > brief })
	if !p.All {
		shown = shown[:min(len(shown), brief)]
	}
	fork := func(last bool) (string, string) {
		if last {
			return "└─ ", "   "
		}
		return "├─ ", "│  "
	}
	for i, w := range shown {
		branch, under := fork(i == len(s.Workloads)-1)
		trouble := slices.DeleteFunc(slices.Clone(w.Pods), func(pod Item) bool { return pod.State == Current && !p.All })
		note := ""
		if len(trouble) == 0 && w.Pods[0].Inferred {
			note = " (inferred)"
		}
		p.line(indent+branch, indent+under+"  ", "%s  %s, %s%s", w.Name, count(len(w.Pods), "pod"), w.State, note)
		for j, pod := range trouble {
			if j > 0 && pod.Message == trouble[j-1].Message {
				pod.Message = ""
			}
			twig, below := fork(j == len(trouble)-1)
			p.line(indent+under+twig, indent+under+below, "%s  %s", pod.Name, p.state(pod))
		}
	}
	if rest := len(s.Workloads) - len(shown); rest > 0 {
		p.line(indent+"└─ ", indent+"   ", "%s; --all shows them", count(rest, "more workload"))
	}
}

// Dot writes the report as a Graphviz picture.
func Dot(w io.Writer, r *Report) {
	fmt.Fprintln(w, "digraph lockstep {\n  rankdir=LR\n  node [shape=box]")
	node := func(namespace, name string, state State) string {
		id, colour := strconv.Quote(namespace+"/"+name), "black"
		if state != Current {
			colour = "red"
		}
		fmt.Fprintf(w, "  %s [label=%q, color=%s]\n", id, name+"\n"+namespace+", "+string(state), colour)
		return id
	}
	states := map[[2]string]State{}
	for _, s := range r.Secrets {
		for _, user := range s.Workloads {
			states[[2]string{s.Namespace, user.Name}] = worse(states[[2]string{s.Namespace, user.Name}], user.State)
		}
	}
	for _, s := range r.Secrets {
		id := node(s.Namespace, s.String(), s.State)
		for _, source := range s.Sources {
			fmt.Fprintf(w, "  %s -> %s\n", node(s.Namespace, source.Name, source.State), id)
		}
		for _, user := range s.Workloads {
			fmt.Fprintf(w, "  %s -> %s\n", id, node(s.Namespace, user.Name, states[[2]string{s.Namespace, user.Name}]))
		}
	}
	fmt.Fprintln(w, "}")
}
