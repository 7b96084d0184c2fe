package restart

import (
	"cmp"
	"slices"
	"time"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/cluster"
	"github.com/lockstep-secrets/lockstep/internal/control"
	"github.com/lockstep-secrets/lockstep/internal/intent"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Options are the admin's choices.
type Options struct {
	policy.Peers
	BarePods      bool
	MaxConcurrent int
	Timeout       time.Duration
	// Backoff is the first wait of a workload that keeps going stale.
	Backoff time.Duration
}

// State is all that a decision about one workload rests on.
type State struct {
	Options
	control.Timing
	Key       *stamp.Key
	Installed time.Time
	Enforcing bool

	Top     *workload.Workload
	Members []Member // all of its pods, also those that are going
	cluster.Used
	Deploys []*intent.Deploy

	Last   Entry // its latest restart; empty if there was none
	Others Tally // the restarts of all other workloads
}

// Action is a way to restart.
type Action string

// The actions.
const (
	None      Action = ""
	Patch     Action = "patch"      // the pod template
	RestartAt Action = "restart-at" // an Argo Rollout
	Evict     Action = "evict"
	Replace   Action = "replace" // a bare Pod
)

// Plan is what should happen to a workload.
type Plan struct {
	Pods []*Judgement
	Step
	// Changes are what the restart is for.
	Changes []Change
	// Settled is the latest restart's entry, brought up to date. Next is the entry once the action is taken.
	Settled, Next Entry
}

// Step is an action, or the reason why there is none.
type Step struct {
	Action Action
	Victim *workload.Pod // of Evict and Replace
	// Reason and Note go into the condition of each stale pod.
	Reason, Note string
	// Stuck marks a reason that needs a person.
	Stuck bool
	// Again is when to look again though nothing has changed.
	Again time.Duration
}

// Decide finds the stale pods of a workload, and what should happen to it.
func Decide(s *State, now time.Time) Plan {
	var p Plan
	var due []*Judgement
	for _, m := range s.Members {
		if m.Active() && !m.Held && !m.Mirror {
			j := judge(s, m, now)
			if p.Pods = append(p.Pods, j); j.due() && exempt(s, j).Reason == "" {
				due = append(due, j)
			}
		}
	}
	p.Settled = s.Last.settle(s, due, now)
	if len(due) > 0 {
		p.Changes = covered(due)
		p.Step, p.Next = next(s, &p, due, now)
	}
	for _, j := range p.Pods {
		if len(j.Changes) == 0 {
			continue
		}
		step := p.Step
		if !slices.Contains(due, j) {
			step = exempt(s, j)
		}
		j.Verdict = workload.Verdict{Stale: true, Reason: step.Reason, Message: describe(j.Changes) + ". " + step.Note, Since: cmp.Or(j.Pod.Verdict.Since, now)}
	}
	if p.Settled.watched(s, now) && (p.Again == 0 || p.Again > time.Second) {
		p.Again = time.Second
	}
	return p
}

// exempt gives the reason why a stale pod is never restarted, if there is one.
func exempt(s *State, j *Judgement) Step {
	bare := s.Top.Kind == workload.BarePod
	switch {
	case !j.Lasting || s.Top.Kind == workload.Job || s.Top.Kind == workload.CronJob:
		return Step{Reason: api.NeverRestarted, Note: "A pod that runs to completion is never restarted; the next run gets the new data"}
	case !j.due() && j.Policy.Unheard != "":
		return Step{Reason: api.NotOptedIn, Note: "Its annotation counts only with the chart value " + j.Policy.Unheard + "=true"}
	case !j.due():
		return Step{Reason: api.NotOptedIn, Note: "To have it restarted, annotate the workload with " + api.Restart + `: "true"`}
	case bare && !j.Policy.OnPod:
		return Step{Reason: api.NotOptedIn, Note: "A bare Pod is replaced only if it has " + api.Restart + `: "true" itself`}
	case !bare && needsOwnOptIn(s.Top) && !j.Policy.Own:
		return Step{Reason: api.NotOptedIn, Note: "Pods of this owner are evicted only if it or they have " + api.Restart + `: "true"`}
	}
	return Step{}
}

// needsOwnOptIn reports whether a workload has chosen to manage its pods in its own way.
func needsOwnOptIn(w *workload.Workload) bool {
	return w.OnDelete || !rolls(w) && w.Kind != workload.ReplicaSet && w.Kind != workload.ReplicationController
}

// rolls reports whether a workload's controller replaces its pods when asked to.
func rolls(w *workload.Workload) bool {
	return !w.OnDelete && slices.Contains([]string{workload.Deployment, workload.StatefulSet, workload.DaemonSet, workload.Rollout}, w.Kind)
}

// covered merges the changes that some pods are due for.
func covered(due []*Judgement) (all []Change) {
	for _, j := range due {
		for _, c := range j.Changes {
			if c.Covered && !slices.ContainsFunc(all, func(known Change) bool { return known.Ref == c.Ref }) {
				all = append(all, c)
			}
		}
	}
	slices.SortFunc(all, func(a, b Change) int { return cmp.Compare(a.String(), b.String()) })
	return all
}

// next takes a workload that has due pods through each reason not to restart it now.
func next(s *State, p *Plan, due []*Judgement, now time.Time) (Step, Entry) {
	if step := untouchable(s); step.Reason != "" {
		return step, Entry{}
	}
	entry := p.Settled.following(s, p.Changes, now)
	step := method(s, due, entry)
	if step.Action == None {
		return step, Entry{}
	}
	if wait := unsettled(s, due, p.Changes, now); wait.Reason != "" {
		return wait, Entry{}
	}
	if !s.Enforcing {
		return Step{Reason: api.WouldRestart, Note: "It would be restarted, but Lockstep is not enforcing"}, Entry{}
	}
	if brake := brakes(s, p.Settled, entry, now); brake.Reason != "" {
		return brake, Entry{}
	}
	return step, entry.taking(s, step, now)
}

func untouchable(s *State) Step {
	alone := func(why string) Step {
		return Step{Reason: api.LeftAlone, Stuck: true, Note: "It is not restarted, because " + why}
	}
	switch {
	case s.Top.DeletionTimestamp != nil:
		return Step{Reason: api.LeftAlone, Note: "Its workload is being deleted"}
	case rolls(s.Top) && s.Top.ResourceVersion == "":
		return Step{Reason: api.LeftAlone, Again: 30 * time.Second, Note: "Its workload is gone, or cannot be read"}
	case s.Top.Paused:
		return alone("the Deployment is paused")
	case s.Top.Partitioned:
		return alone("the StatefulSet has a partition")
	case s.Top.OnDelete && slices.ContainsFunc(s.Members, func(m Member) bool { return m.Active() && m.Chain.Superseded(m.Pod) }):
		return alone("an eviction would also ship the template change that is staged")
	case s.Top.Kind == workload.BarePod && !s.BarePods:
		return alone("bare Pods need the chart value restart.barePods=true")
	}
	return Step{}
}
