package restart

import (
	"cmp"
	"slices"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// underway is the note for every phase of a restart, so that a pod's condition is written once.
const underway = "It is being replaced"

// method chooses how to restart. It gives no action while the due pods are being replaced already.
func method(s *State, due []*Judgement, entry Entry) Step {
	step := Step{Reason: api.Restarting, Note: underway}
	if !s.Top.Observed {
		return step
	}
	fresh := slices.DeleteFunc(slices.Clone(due), func(j *Judgement) bool { return outgoing(s.Top, j.Member) })
	switch evicts := !rolls(s.Top) || entry.Reverted || due[0].Policy.Evict; {
	case s.Top.Kind == workload.BarePod:
		if !due[0].Replacing {
			step.Action, step.Victim = Replace, due[0].Pod
		}
	case len(fresh) == 0:
		if step.Victim = wedged(s, due); step.Victim != nil {
			step.Action = Evict
		}
	case evicts:
		if step.Victim = victim(s, fresh, entry); step.Victim != nil {
			step.Action = Evict
		}
	case s.Top.Kind == workload.Rollout && (!due[0].Policy.RollsOut || s.Top.Template == ""):
		step.Action = RestartAt
	default:
		step.Action = Patch
	}
	return step
}

// outgoing reports whether a rollout will replace a pod with no further help.
func outgoing(top *workload.Workload, m Member) bool {
	if top.Kind == workload.Rollout {
		return m.CreationTimestamp.Time.Before(top.RestartAt) || top.RestartedAt != "" && m.Annotations[api.RestartedAt] != top.RestartedAt
	}
	return rolls(top) && m.Chain.Superseded(m.Pod)
}

// wedged finds a pod that a bad value has left unready. A StatefulSet waits for such a pod for ever, whatever its template says.
func wedged(s *State, due []*Judgement) *workload.Pod {
	if s.Top.Kind != workload.StatefulSet || s.Top.RestartedAt == "" || slices.ContainsFunc(s.Members, going) {
		return nil
	}
	for _, j := range due {
		if !j.Ready && j.Annotations[api.RestartedAt] != s.Top.RestartedAt {
			return j.Pod
		}
	}
	return nil
}

func going(m Member) bool { return m.DeletionTimestamp != nil && !m.Finished }

// victim picks the next pod to evict, once the last one has gone and all that is not due is ready.
func victim(s *State, due []*Judgement, entry Entry) *workload.Pod {
	active := 0
	for _, m := range s.Members {
		isDue := slices.ContainsFunc(due, func(j *Judgement) bool { return j.UID == m.UID })
		switch {
		case going(m):
			return nil
		case m.UID == entry.Evicted && isDue:
			return m.Pod // the eviction failed, or does not show yet: asking again takes no second pod
		case m.Active() && !isDue && !m.Ready, m.Active() && outgoing(s.Top, m):
			return nil
		case m.Active():
			active++
		}
	}
	// An unready pod costs nothing to lose, and may be what keeps its controller from making the others.
	unready := slices.IndexFunc(due, func(j *Judgement) bool { return !j.Ready })
	if want := cmp.Or(int(s.Top.Replicas), entry.Size); active < want && (unready < 0 || active < entry.Size) {
		return nil
	}
	if unready >= 0 {
		return due[unready].Pod
	}
	// A StatefulSet's own rollouts begin at the highest ordinal.
	return slices.MaxFunc(due, func(a, b *Judgement) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	}).Pod
}
