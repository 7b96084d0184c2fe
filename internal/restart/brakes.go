package restart

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

const (
	entryVersion = 1
	// memory is how long a restart is remembered, unless it failed.
	memory = 30 * time.Minute
	// A workload is restarted this often in a row at once, and then at growing intervals.
	freeRestarts = 3
	maxDelay     = 10 * time.Minute
	// A pod with no readiness probe is ready for a moment before it crashes.
	provenAfter, provenAfterCrash = 3 * time.Second, 20 * time.Second
)

// Outcome is how a restart is going.
type Outcome string

// The outcomes. Only a running restart takes a slot.
const (
	Running   Outcome = "running"
	Succeeded Outcome = "succeeded"
	Failed    Outcome = "failed"
	Expired   Outcome = "expired"
)

// Target names a workload. A bare Pod has no UID here, so that it is the same target once it is replaced.
type Target struct {
	Namespace string    `json:"namespace"`
	Kind      string    `json:"kind"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid,omitempty"`
}

func targetOf(top *workload.Workload) Target {
	if top.Kind == workload.BarePod {
		return Target{top.Namespace, top.Kind, top.Name, ""}
	}
	return Target{top.Namespace, top.Kind, top.Name, top.UID}
}

// Entry is the stored record of a workload's latest restart.
type Entry struct {
	Version int     `json:"v"`
	Target  Target  `json:"target"`
	Outcome Outcome `json:"outcome"`
	// Began is when the restart began, and Stepped when its last action was taken.
	Began   time.Time `json:"began"`
	Stepped time.Time `json:"stepped"`
	// Values has a keyed digest of each object that the workload was restarted onto.
	Values []string `json:"values"`
	// Sound is whether the workload was ready before, so that a failure says something about the values.
	Sound  bool `json:"sound,omitempty"`
	Streak int  `json:"streak"`

	// Token is what was written on the template, at Generation.
	Token      string `json:"token,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	// Reverted is set once the workload's owner has been seen to undo that.
	Reverted bool `json:"reverted,omitempty"`

	// Evicted is the last pod that was evicted, out of Size.
	Evicted types.UID `json:"evicted,omitempty"`
	Size    int       `json:"size,omitempty"`
}

// Tally sums up the restarts of other workloads.
type Tally struct {
	Running int
	// Balance is, for each value, the workloads that failed on it less those that became ready.
	Balance map[string]int
}

func (t *Tally) add(e Entry, timeout time.Duration, now time.Time) {
	if e.Outcome == Running && now.Before(e.Stepped.Add(timeout)) {
		t.Running++
	}
	for _, value := range e.Values {
		if e.Outcome == Failed && e.Sound {
			t.Balance[value]++
		} else if e.Outcome == Succeeded {
			t.Balance[value]--
		}
	}
}

func proven(p *workload.Pod, now time.Time) bool {
	wait := provenAfter
	if p.Crashed {
		wait = provenAfterCrash
	}
	return p.Ready && now.Sub(p.ReadySince) >= wait
}

// settle brings the outcome up to date with the pods. A failure can still heal, and a success can turn out to be none.
func (e Entry) settle(s *State, due []*Judgement, now time.Time) Entry {
	expired := now.After(e.Stepped.Add(s.Timeout))
	if e.Version == 0 || expired && e.Outcome != Running && e.Outcome != Failed {
		return e
	}
	var active, unproven, fresh, freshReady int
	crashing := false
	for _, m := range s.Members {
		if !m.Active() {
			continue
		}
		if active++; !proven(m.Pod, now) || outgoing(s.Top, m) {
			unproven++
		}
		if !m.CreationTimestamp.Time.Before(e.Began.Truncate(time.Second)) {
			if fresh++; m.Ready {
				freshReady++
			}
			crashing = crashing || m.Crashed && !proven(m.Pod, now)
		}
	}
	// A later change makes the new pods due again, which says nothing about this restart.
	remaining := slices.ContainsFunc(due, func(j *Judgement) bool { return j.CreationTimestamp.Time.Before(e.Began) })
	complete := active >= int(s.Top.Replicas) && (s.Top.Replicas > 0 || active >= e.Size)
	switch {
	case crashing, expired && fresh > 0 && freshReady == 0:
		e.Outcome = Failed
	case complete && unproven == 0 && !remaining && s.Top.Observed:
		e.Outcome = Succeeded
	case e.Outcome == Running && expired, e.Outcome == Failed && fresh == 0:
		e.Outcome = Expired
	}
	return e
}

// watched reports whether the outcome may change with time alone.
func (e Entry) watched(s *State, now time.Time) bool {
	return e.Outcome == Running || e.Outcome == Failed && slices.ContainsFunc(s.Members, func(m Member) bool { return m.Ready && !proven(m.Pod, now) })
}

// following is the entry for restarting onto the data as it is now. For the same values, that is this restart going on.
func (e Entry) following(s *State, changes []Change, now time.Time) Entry {
	var values []string
	for _, c := range changes {
		if d := s.Data[c.Ref]; d != nil {
			values = append(values, s.Key.Digest(d.Namespace, c.Ref, d.Keys))
		}
	}
	e.Reverted = e.Reverted || e.Token != "" && s.Top.Generation > e.Generation && s.Top.RestartedAt != e.Token
	if e.Version != 0 && e.Outcome != Succeeded && !slices.ContainsFunc(values, func(v string) bool { return !slices.Contains(e.Values, v) }) {
		return e
	}
	next := Entry{
		Version: entryVersion, Target: targetOf(s.Top), Began: now, Values: values, Reverted: e.Reverted, Streak: 1,
		Sound: e.Outcome == Failed && e.Sound || !slices.ContainsFunc(s.Members, func(m Member) bool { return m.Active() && !m.Ready }),
	}
	if now.Before(e.Began.Add(memory)) {
		next.Streak = e.Streak + 1
	}
	if e.Outcome == Running {
		next.Evicted, next.Size, next.Sound = e.Evicted, e.Size, e.Sound
	}
	return next
}

// taking is the entry to store before a step is taken.
func (e Entry) taking(s *State, step Step, now time.Time) Entry {
	e.Outcome, e.Stepped = Running, now
	switch step.Action {
	case Patch:
		e.Token, e.Generation = now.UTC().Format("2006-01-02T15:04:05.000Z"), s.Top.Generation
	case Evict, Replace:
		e.Evicted, e.Size = step.Victim.UID, 0
		for _, m := range s.Members {
			if m.Active() {
				e.Size++
			}
		}
	default:
	}
	return e
}

// brakes gives a reason to wait when restarts are going wrong, or too many are going on.
func brakes(s *State, last, next Entry, now time.Time) Step {
	// A workload that has failed has nothing to lose, and must get to try a correction.
	if last.Outcome != Failed && slices.ContainsFunc(next.Values, func(v string) bool { return s.Others.Balance[v] > 0 }) {
		return Step{Reason: api.Braked, Stuck: true, Again: poll, Note: "It is not restarted, because other workloads did not become ready on this value. Correct the value"}
	}
	if over := next.Streak - freeRestarts; over > 0 && next.Streak != last.Streak {
		delay := min(s.Backoff<<min(over-1, 10), maxDelay)
		if left := last.Began.Add(delay).Sub(now); left > 0 {
			return Step{Reason: api.Braked, Again: left, Note: fmt.Sprintf("It keeps going stale, so its restarts are now %s apart", delay)}
		}
	}
	if last.Outcome != Running && s.Others.Running >= s.MaxConcurrent {
		return waitFor(poll, "a slot: no more than %d workloads restart at once", s.MaxConcurrent)
	}
	return Step{}
}
