package check

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/lockstep-secrets/lockstep/internal/check/chart"
)

// render is one render and what it asked of the cluster.
type render struct {
	objects objects
	calls   []call
	err     error
}

// life is a chart's renders for one set of values.
type life struct {
	*checker
	values chart.Values

	// install is the first install. With --previous, older is what the upgrade starts from; otherwise that is install.
	install, older render
	// stored is the cluster after older.
	stored objects
	// upgrade and upgradeAgain both start from stored.
	upgrade, upgradeAgain render
	// These have an empty lookup.
	offline, offlineAgain, offlineUpgrade render
	// olderAgain tells which of the older chart's values were random.
	olderAgain render
}

func (c *checker) render(ch *chart.Chart, r chart.Request, in *cluster) render {
	in.release, r.Lookup, r.Quick = c.Release, in.lookup, true
	r.Release, r.SkipSchema = c.Release, c.SkipSchema || r.SkipSchema
	files, err := ch.Render(r)
	if errors.Is(err, chart.ErrRunaway) {
		c.runaway.Store(&err)
		return render{err: err}
	}
	result := render{calls: in.calls, err: err}
	if err == nil {
		result.objects, result.err = parse(files, c.Namespace)
	}
	return result
}

// once renders an install with the given values and what already exists.
func (c *checker) once(values chart.Values) render {
	return c.render(c.Chart, chart.Request{Values: values}, &cluster{objects: c.existing})
}

// play takes the chart through its life. A render that could only repeat another is not made.
func (c *checker) play(values chart.Values, install render) *life {
	l := &life{checker: c, values: values, install: install, older: install, offline: install}
	again := func(ch *chart.Chart, upgrade bool, in objects) render {
		r := chart.Request{Values: values, Upgrade: upgrade}
		r.SkipSchema = true
		return c.render(ch, r, &cluster{objects: in})
	}
	if c.existing != nil {
		l.offline = again(c.Chart, false, nil)
	}
	l.offlineAgain = again(c.Chart, false, nil)
	if l.olderAgain = l.offlineAgain; c.Previous != nil {
		l.older, l.olderAgain = again(c.Previous, false, c.existing), again(c.Previous, false, c.existing)
	}
	if !c.Deployer.upgrades() || l.older.err != nil {
		return l
	}
	l.stored = slices.Concat(c.existing, l.older.objects.where(func(o *object) bool { return o.appliedBy("install") && !o.isTransient() }))
	l.upgrade = again(c.Chart, true, l.stored)
	l.offlineUpgrade, l.upgradeAgain = l.upgrade, l.upgrade
	if len(l.upgrade.calls) > 0 {
		l.offlineUpgrade = again(c.Chart, true, nil)
	}
	if slices.ContainsFunc(l.upgrade.objects.secrets(), func(o *object) bool {
		then := l.stored.twin(o)
		return then != nil && !maps.Equal(then.data, o.data)
	}) {
		l.upgradeAgain = again(c.Chart, true, l.stored)
	}
	return l
}

// judge applies the rules that compare renders.
func (l *life) judge() (all findings) {
	l.failures(&all)
	if l.Deployer.upgrades() && l.older.err == nil && l.upgrade.err == nil {
		l.vanishing(&all)
		l.changing(&all)
		hookFaults(&all, l.upgrade.objects, l.stored, "pre-upgrade", "post-upgrade")
		malformed(&all, l.upgrade.objects)
	}
	if l.Deployer.rendersOffline() {
		l.changingOffline(&all)
	}
	malformed(&all, l.install.objects)
	if l.Deployer != Kustomize { // it applies hooks as ordinary objects, and has its own account of what exists
		hookFaults(&all, l.install.objects, l.existing, "pre-install", "post-install")
		hookSecretsInUse(&all, l.install.objects, l.existing)
		danglingReferences(&all, l.install.objects, l.existing, l.named(l.values))
	}
	return all
}

// blame gives a failure's template, and the Secret that it is about.
func (l *life) blame(r render) (at *object, secret string) {
	at = &object{}
	var failure *chart.Failure
	if errors.As(r.err, &failure) {
		_, at.file, _ = strings.Cut(failure.File, "/")
	}
	if made := l.install.objects.secrets().first(func(o *object) bool { return o.file == at.file }); made != nil {
		at, secret = made, made.GetName()
	}
	return at, secret
}

// indispensable names the objects that a render looked for in vain, and fails without even when it finds all the others.
func (l *life) indispensable(failed render, upgrade bool, generous cluster) (names []string) {
	for _, call := range failed.calls {
		if in := generous; !call.found && call.name != "" && !slices.Contains(names, call.name) {
			if in.withheld = call.name; l.render(l.Chart, chart.Request{Values: l.values, Upgrade: upgrade}, &in).err != nil {
				names = append(names, call.name)
			}
		}
	}
	return names
}

func (l *life) needs(all *findings, failed render, upgrade bool, generous cluster, what string) {
	severity := Error
	if !l.Deployer.rendersOffline() {
		severity = Warning
	}
	at, secret := l.blame(failed)
	names := l.indispensable(failed, upgrade, generous)
	if names == nil {
		names = []string{secret}
	}
	for _, name := range names {
		all.add(needsCluster, severity, at, name, "", "%s: %v", what, failed.err)
	}
}

const installNeedsCluster = "the install does not render unless lookup finds it, so `helm template`, Argo CD and Kustomize fail"

func (l *life) failures(all *findings) {
	if l.offline.err != nil {
		l.needs(all, l.offline, false, cluster{objects: l.existing}, installNeedsCluster)
	}
	switch {
	case l.upgrade.err != nil:
		at, secret := l.blame(l.upgrade)
		all.add(upgradeFails, Error, at, secret, "", "the install renders, but `helm upgrade` with the same values fails: %v", l.upgrade.err)
	case l.offlineUpgrade.err != nil:
		l.needs(all, l.offlineUpgrade, true, cluster{objects: l.stored}, "the upgrade does not render unless lookup finds it, so `helm upgrade --dry-run` and helm-diff fail")
	}
}
