package restart

import (
	"cmp"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/object"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
)

// poll is how often to look at what no watch of this workload reports.
const poll = time.Second

func waitFor(again time.Duration, format string, args ...any) Step {
	return Step{Reason: api.Waiting, Again: again, Note: "Its restart waits for " + fmt.Sprintf(format, args...)}
}

// unsettled gives a reason to wait while more changes may be coming, so that all of them cause one restart.
func unsettled(s *State, due []*Judgement, changes []Change, now time.Time) Step {
	m := due[0]
	if missing := stamp.Missing(use.Where(m.Uses, stamp.Counts), s.Data); missing != "" {
		step := waitFor(0, "%s, without which no new pod could start", missing)
		step.Stuck = true
		return step
	}
	for _, name := range use.Secrets(m.Uses) {
		for _, src := range s.Sources[name] {
			if src.Owes() && (m.Policy.Hold == policy.Strict || now.Before(src.Changed.Add(s.HoldTimeout))) {
				return waitFor(poll, "%s, which is %s", src, src.Phase)
			}
			if pin := m.Policy.Pins[name]; pin != "" && src.Annotations[api.Revision] != pin && now.Before(src.Changed.Add(s.HoldTimeout)) {
				return waitFor(poll, "the deploy that changed %s to move its pin too", src)
			}
		}
	}
	for _, d := range s.Deploys {
		if !d.Pending() || now.After(d.CreationTimestamp.Add(s.Timeout)) {
			continue
		}
		busy := d.WillRoll(s.Top)
		for _, name := range use.Secrets(m.Uses) {
			secret := types.NamespacedName{Namespace: m.Namespace, Name: name}
			busy = busy || d.Awaits(secret, s.Data[use.Ref{Kind: use.Secret, Name: name}], s.Sources[name], d.CreationTimestamp.Time) != ""
		}
		if busy {
			return waitFor(poll, "%s", d.Record)
		}
	}
	last, quiet := s.Top.Written, max(s.Settle, m.Policy.Quiet)
	if quiet > s.Settle {
		last = last.Add(s.Settle - quiet)
	}
	since := cmp.Or(m.Pod.Verdict.Since, now)
	for _, c := range changes {
		if d := s.Data[c.Ref]; d != nil {
			last = object.Latest(last, d.Changed)
		} else {
			last = object.Latest(last, since) // it was deleted, perhaps to be made again
		}
	}
	// Data that never stops changing must not put the restart off for ever.
	if left := min(last.Add(quiet).Sub(now), since.Add(max(10*quiet, time.Minute)).Sub(now)); left > 0 {
		return waitFor(left, "%s with no further change", quiet)
	}
	return Step{}
}
