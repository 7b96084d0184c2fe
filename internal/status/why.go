package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// About narrows a report to one object, named as the report names it. It has no Secrets if the object is not in it.
func (r *Report) About(name string) *Report {
	narrow := *r
	narrow.Secrets = []*Secret{}
	for _, s := range r.Secrets {
		kept := *s
		if s.String() != name && !slices.ContainsFunc(s.Sources, func(i Item) bool { return strings.EqualFold(i.Name, name) }) {
			kept.Workloads = nil
			for _, w := range s.Workloads {
				if strings.EqualFold(w.Name, name) {
					kept.Workloads = append(kept.Workloads, w)
				} else if i := slices.IndexFunc(w.Pods, func(i Item) bool { return i.Name == name }); i >= 0 {
					kept.Workloads = append(kept.Workloads, &Workload{w.Name, w.Pods[i].State, w.Pods[i : i+1]})
				}
			}
			if kept.Workloads == nil {
				continue
			}
		}
		narrow.Secrets = append(narrow.Secrets, &kept)
	}
	return &narrow
}

// Why explains a narrowed report in sentences, and says whether all is well.
func (p Printer) Why(r *Report) (sentences []string, well bool) {
	var advice []string
	well = true
	add := func(to *[]string, format string, args ...any) {
		if text := fmt.Sprintf(format, args...); !slices.Contains(*to, text) {
			*to = append(*to, text)
		}
	}
	for _, s := range r.Secrets {
		var users []string
		for _, w := range s.Workloads {
			users = append(users, w.Name)
			for _, pod := range w.Pods {
				switch well = well && pod.State == Current; pod.State {
				case Held:
					add(&sentences, "%s has been held for %s. It was held for %s.", pod.Name, p.age(pod.Since), pod.Message)
					add(&advice, "To start it now, on the data as it is: lockstep release -n %s %s", s.Namespace, pod.Name)
				case Stale:
					add(&sentences, "%s has been %s.", pod.Name, p.state(pod))
					if pod.Reason != "Restarting" && pod.Reason != "Waiting" && pod.Reason != "NeverRestarted" && !strings.HasPrefix(w.Name, "Pod/") {
						add(&advice, "To replace it now: kubectl -n %s delete %s", s.Namespace, pod.Name)
					}
				}
			}
		}
		add(&sentences, "%s is used by %s.", s, cmp.Or(strings.Join(users, ", "), "no running pod"))
		for _, source := range s.Sources {
			add(&sentences, "It comes from %s, which is %s.", source.Name, p.state(source))
			if well = well && source.State == Current; source.State == Failing {
				add(&advice, "Correct the source, or roll back. For its own account: kubectl -n %s describe %s", s.Namespace, source.Name)
			} else if source.State == Pending && p.Now.Sub(source.Since) > time.Minute {
				add(&advice, "Check that the controller for %s runs.", source.Name)
			}
		}
		if s.absent() {
			add(&sentences, "It does not exist.")
			if s.State == Missing {
				well = false
				add(&advice, "Create %s: until then no new pod that needs it can start.", s)
			}
		}
	}
	if well {
		sentences = append(sentences, "Nothing is held or stale, so there is nothing to restart.")
	}
	return append(sentences, advice...), well
}

// Sentences writes an explanation.
func (p Printer) Sentences(r *Report, sentences []string) {
	for _, sentence := range sentences {
		p.line("", "  ", "%s", sentence)
	}
	p.caveats(r)
}

// judged is how long the operator gets to mark the users of a Secret that has just been written.
const judged = 3 * time.Second

// Awaited says what a Secret, and perhaps its users, still wait for. hopeless is whether waiting cannot help.
func (s *Secret) Awaited(users bool, now time.Time) (what string, hopeless bool) {
	for _, source := range s.Sources {
		if source.State == Failing {
			return source.Name + " has failed: " + source.Message, true
		} else if source.State != Current {
			what = source.Name + " is pending"
		}
	}
	if what == "" && s.absent() && (len(s.Sources) > 0 || s.State == Missing) {
		what = s.String() + " does not exist"
	}
	if what != "" || !users {
		return what, false
	}
	for _, w := range s.Workloads {
		for _, pod := range w.Pods {
			switch {
			case pod.Reason == "NotOptedIn", pod.Reason == "LeftAlone", pod.Reason == "WouldRestart":
				return pod.Name + " is stale: " + pod.Message, true
			case pod.State != Current && pod.Reason != "NeverRestarted":
				what = pod.Name + " is " + string(pod.State)
			case pod.Starting:
				what = pod.Name + " is not ready"
			case now.Sub(s.Changed) < judged:
				what = s.String() + " has only just been written"
			}
		}
	}
	return what, false
}
