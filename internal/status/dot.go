package status

import (
	"fmt"
	"io"
	"strconv"
)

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
