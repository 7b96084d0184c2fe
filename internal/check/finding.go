// Package check finds what a chart will do to its Secrets, by playing its life and comparing the renders.
package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockstep-secrets/lockstep/api"
)

// Severity grades a finding by its harm, and by how sure it is.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Severities lists them, the gravest first.
var Severities = []Severity{Error, Warning, Note}

// AtLeast reports whether s is as grave as another.
func (s Severity) AtLeast(other Severity) bool {
	return slices.Index(Severities, s) <= slices.Index(Severities, other)
}

// Finding is one fault. It never holds a value.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Secret   string   `json:"secret"`
	Key      string   `json:"key"`
	File     string   `json:"file"`
	Message  string   `json:"message"`
	// Fix is for the chart's author, and Workaround for someone who only installs it.
	Fix        string `json:"fix"`
	Workaround string `json:"workaround"`
	// Values says which values exposed it, if the given ones did not.
	Values  string `json:"values,omitempty"`
	Release string `json:"release,omitempty"`
	// Waived is the reason for which it does not count.
	Waived string `json:"waived,omitempty"`
	// Path is File from the working folder, for a chart that is on disk.
	Path string `json:"path,omitempty"`
}

// Rule is a kind of finding.
type Rule struct{ Name, Finds, Fix, Workaround string }

const (
	generate   = "Make the value with a GeneratedSecret, and let an existingSecret value replace it"
	giveValues = "Give the value yourself, or name an existing Secret, if the chart allows either"
)

var (
	vanishes = Rule{"vanishes", "an upgrade deletes a Secret",
		"Render the Secret at every revision. " + generate, "Before upgrading, annotate the live Secret with helm.sh/resource-policy=keep, or run Lockstep, which does that"}
	regenerates        = Rule{"regenerates", "a value changes on every upgrade", generate, giveValues}
	regeneratesOffline = Rule{"regenerates-offline", "a value is stable under Helm, but changes at each Argo CD or Kustomize sync",
		generate, giveValues + "; or render with `lockstep render --existing`"}
	needsCluster = Rule{"needs-cluster", "the render fails when lookup finds nothing",
		"Do not depend on lookup: refer to the Secret by name. " + generate, "Render with `lockstep render --existing FILE`, or give the value yourself"}
	upgradeFails = Rule{"upgrade-fails", "the install renders and the upgrade does not", "Render the same with and without .Release.IsUpgrade", giveValues}
	corrupts     = Rule{"corrupts", "a reused value comes back altered, or data is not base64",
		"Encode exactly once: what lookup returns is base64 already, and stringData takes plain text", "Name an existing Secret if the chart allows it"}
	hookOrder = Rule{"hook-order", "a hook needs a Secret that comes later, or a workload needs one that a hook policy deletes",
		"Make the Secret a hook of the same events, with a lower weight, and without the delete policy hook-succeeded", "Create the Secret yourself, and name it if the chart allows that"}
	dangling = Rule{"dangling", "a workload names a key or a Secret that nothing provides",
		"Take the name and the key from one helper, in the Secret and in every reference to it", "Create a Secret of that name and key yourself"}
	noExistingSecret = Rule{"no-existing-secret", "a credential can only be passed through values",
		"Add an existingSecret value that replaces the chart's own Secret", "Pipe the render through `lockstep seal`, and keep the values out of Git"}
	noRestart = Rule{"no-restart", "a Secret can change and nothing would restart its users",
		"Annotate the workload with " + api.Restart + `: "true", or put a checksum of the Secret on its template`, "Annotate the namespace with " + api.Restart + `: "true"`}
	immutable = Rule{"immutable", "an upgrade changes a type or immutable data", "Give the Secret a new name when its type or immutable data changes", "Delete the Secret just before the upgrade"}
)

// Rules lists every rule.
var Rules = []Rule{vanishes, regenerates, regeneratesOffline, needsCluster, upgradeFails, corrupts, hookOrder, dangling, noExistingSecret, noRestart, immutable}

// findings collects what the rules find.
type findings []Finding

// add records a finding about a Secret. The object gives the file, and may waive the rule with an annotation.
func (all *findings) add(rule Rule, severity Severity, at *object, secret, key, format string, args ...any) {
	*all = append(*all, Finding{
		Rule: rule.Name, Severity: severity, Secret: secret, Key: key, File: at.file, Message: fmt.Sprintf(format, args...),
		Fix: rule.Fix, Workaround: rule.Workaround, Waived: strings.TrimSpace(at.annotation(api.Prefix + "waive-" + rule.Name)),
	})
}

// Tidy keeps the first of the gravest findings for each rule, Secret and key, and sorts them. One that is waived hides no other.
func Tidy(all []Finding) []Finding {
	grade := func(a, b Finding) int {
		return cmp.Compare(slices.Index(Severities, a.Severity), slices.Index(Severities, b.Severity))
	}
	subject := func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Release, b.Release), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Secret, b.Secret), cmp.Compare(a.Key, b.Key))
	}
	slices.SortStableFunc(all, func(a, b Finding) int { return cmp.Or(subject(a, b), cmp.Compare(a.Waived, b.Waived), grade(a, b)) })
	all = slices.CompactFunc(all, func(a, b Finding) bool { return subject(a, b) == 0 })
	slices.SortStableFunc(all, grade)
	return all
}

// Waiver excuses findings. An empty Secret or Key matches any.
type Waiver struct{ Rule, Secret, Key, Reason string }

// ParseWaiver reads RULE[:SECRET[/KEY]]=REASON.
func ParseWaiver(text string) (w Waiver, _ error) {
	subject, reason, _ := strings.Cut(text, "=")
	w.Rule, w.Secret, _ = strings.Cut(subject, ":")
	w.Secret, w.Key, _ = strings.Cut(w.Secret, "/")
	if w.Reason = strings.TrimSpace(reason); w.Reason == "" {
		return w, fmt.Errorf("the waiver %q needs a reason: RULE[:SECRET[/KEY]]=REASON", text)
	}
	if !slices.ContainsFunc(Rules, func(r Rule) bool { return r.Name == w.Rule }) {
		return w, fmt.Errorf("there is no rule %q", w.Rule)
	}
	return w, nil
}

// Apply marks the findings that the waiver matches, and reports whether there was one.
func (w Waiver) Apply(all []Finding) (matched bool) {
	for i, f := range all {
		if f.Rule == w.Rule && cmp.Or(w.Secret, f.Secret) == f.Secret && cmp.Or(w.Key, f.Key) == f.Key {
			all[i].Waived, matched = w.Reason, true
		}
	}
	return matched
}
