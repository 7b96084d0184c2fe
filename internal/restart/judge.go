// Package restart replaces the pods that run on old data, once, whatever owns them.
package restart

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockstep-secrets/lockstep/api"
	"github.com/lockstep-secrets/lockstep/internal/policy"
	"github.com/lockstep-secrets/lockstep/internal/source"
	"github.com/lockstep-secrets/lockstep/internal/stamp"
	"github.com/lockstep-secrets/lockstep/internal/use"
	"github.com/lockstep-secrets/lockstep/internal/workload"
)

// Member is one pod of a workload.
type Member struct {
	*workload.Pod
	Chain  workload.Chain
	Policy *policy.Restart
	// Uses has the pod's own, the declared ones, and those that a list of names adds.
	Uses []use.Use
}

// Change is an object that differs from what a pod started with.
type Change struct {
	use.Ref
	Keys []string
	// Covered is whether the pod has asked to be restarted for it.
	Covered bool
}

// Judgement is what was found about one pod.
type Judgement struct {
	Member
	Changes []Change
	// Stamp is the pod's corrected stamp, or "" if it needs none.
	Stamp string
	// Verdict is what the pod's condition should say.
	Verdict workload.Verdict
}

// due reports whether the pod is stale and has asked to be restarted for that.
func (j *Judgement) due() bool {
	return slices.ContainsFunc(j.Changes, func(c Change) bool { return c.Covered })
}

// judge compares one pod with the data.
func judge(s *State, m Member, now time.Time) *Judgement {
	j := &Judgement{Member: m}
	stored := stamp.Parse(s.Key, m.Annotations[api.Stamp])
	next := stored
	if next.Data = maps.Clone(stored.Data); stored.At == 0 {
		next.At = now.Unix()
	}
	counted := use.Where(m.Uses, stamp.Counts)
	for _, ref := range use.Refs(counted) {
		uses := use.Where(counted, func(u use.Use) bool { return u.Ref == ref })
		r := stamp.Reading{Namespace: m.Namespace, Uses: uses, Data: s.Data[ref], Started: m.Started(uses), Installed: s.Installed}
		then, stamped := stored.Data[ref.String()]
		var keys []string
		if !r.Started.IsZero() && (stamped || !isNewName(m, ref, r.Data)) {
			keys = s.Key.Stale(stored, r)
		}
		if len(keys) > 0 {
			if c, matters := s.change(m, ref, uses, keys); matters {
				j.Changes = append(j.Changes, c)
			}
			continue
		}
		// What is missing may come back unchanged, and a pod that has not started may yet read another version.
		if !stamped || !r.Started.IsZero() && stamp.Missing(uses, s.Data) == "" && r.Data != nil {
			_, compact := then[stamp.All]
			next.Data[ref.String()] = s.Key.Entry(m.Namespace, uses, r.Data, compact)
		}
	}
	if !maps.EqualFunc(stored.Data, next.Data, func(a, b stamp.Entry) bool { return maps.Equal(a, b) && (a == nil) == (b == nil) }) {
		j.Stamp = next.Bounded(s.Key, m.Namespace, counted, s.Data).String()
	}
	return j
}

// isNewName reports whether an object has only just come to match a list of names. Reloader restarts nothing for that.
func isNewName(m Member, ref use.Ref, d *stamp.Data) bool {
	return d != nil && m.Policy.Names(ref) && d.Changed.Sub(d.CreationTimestamp.Time) < time.Second
}

// change decides whether changed keys make a pod stale.
func (s *State) change(m Member, ref use.Ref, uses []use.Use, keys []string) (_ Change, matters bool) {
	subject := policy.Subject{Ref: ref}
	if d := s.Data[ref]; d != nil {
		subject.Annotations = d.Annotations
	}
	subject.FromDoppler = ref.Kind == use.Secret && slices.ContainsFunc(s.Sources[ref.Name], func(s *source.Source) bool { return s.Kind == source.Doppler })
	c := Change{Ref: ref, Keys: keys, Covered: m.Policy.Covers(subject)}
	if !c.Covered {
		// The kubelet refreshes a volume. Whether the program reads it again is known only if the pod says so.
		c.Keys = slices.DeleteFunc(keys, func(key string) bool {
			return !slices.ContainsFunc(uses, func(u use.Use) bool { return u.How != use.Volume && (u.Key == "" || u.Key == key || key == stamp.All) })
		})
	}
	return c, len(c.Keys) > 0 && !m.Policy.Ignores(ref)
}

func describe(changes []Change) string {
	parts := make([]string, len(changes))
	for i, c := range changes {
		switch parts[i] = c.String(); {
		case len(c.Keys) > 8:
			parts[i] += fmt.Sprintf(" (%s and %d more)", strings.Join(c.Keys[:8], ", "), len(c.Keys)-8)
		case c.Keys[0] != stamp.All:
			parts[i] += " (" + strings.Join(c.Keys, ", ") + ")"
		}
	}
	if len(parts) > 10 {
		parts = append(parts[:10], fmt.Sprintf("%d more", len(parts)-10))
	}
	return strings.Join(parts, ", ") + " changed"
}
