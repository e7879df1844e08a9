package workflow

import (
	"cmp"
	std "context"
	"slices"

	"github.com/vertigo/vertigo/proto/storev1"
)

// A host of a lower Version may lack a branch that a run's own version takes, and then takes the run past it. No later
// code fits that journal at the run's version. So the run lists the lower versions that have written to its journal,
// and becomes a run of the highest that fits.

// fallback is what an execution needs to replay its run as those versions. It lasts until a pass has used up the
// journal, so no work has begun meanwhile, and a replay that the test kit asks for never has one. The execution's mutex
// guards it.
type fallback struct {
	versions []int64 // that are left to try, rising
	journal  []entry // as it was loaded
	parking  *ending // of the pass at the run's own version; nil until that has not fitted
}

// maxUnlisted bounds the replays at versions that no host has listed, since a version may be any number.
const maxUnlisted = 32

// newFallback returns nil for a run that no host of a lower version has written to. The versions above the lowest are
// tried too, since a host's code may have branches for more than its own Version.
func newFallback(run *storev1.Run) *fallback {
	versions := slices.Clone(run.GetLowerVersions())
	if len(versions) == 0 {
		return nil
	}
	lowest := slices.Min(versions)
	for v := lowest + 1; v < run.GetVersion() && v-lowest <= maxUnlisted; v++ {
		versions = append(versions, v)
	}
	slices.Sort(versions)
	return &fallback{versions: slices.Compact(versions)}
}

// noteVersion is called by each turn that writes to the run's journal.
func (h *host) noteVersion(run *storev1.Run) {
	own := int64(h.version)
	if own < run.GetVersion() && !slices.Contains(run.GetLowerVersions(), own) {
		run.LowerVersions = append(run.LowerVersions, own)
	}
}

// lowerVersion makes the run one of that version.
func (h *host) lowerVersion(t *runTurn, to int64) {
	run, from := t.State, t.State.GetVersion()
	run.Version = to
	run.LowerVersions = slices.DeleteFunc(run.LowerVersions, func(v int64) bool { return v >= to })
	t.AfterCommit(func(std.Context) {
		h.ctx.Logger().Warn("a run goes on as a lower version, since a host of that version has run a part of it",
			"workflow", h.def.name, "key", t.Key, "from", from, "to", to)
	})
}

// The caller of each method below holds the mutex.

// fallBack is given why the pass cannot go on, and whether that is because it does not fit the journal. It returns how
// to park the run, or nil if it has begun a pass as the next lower version.
func (x *execution) fallBack(parking *ending, isMisfit bool) *ending {
	f := x.fallback
	if f == nil || f.parking == nil && !isMisfit {
		return parking
	}
	f.parking = cmp.Or(f.parking, parking)
	if len(f.versions) == 0 {
		return f.parking
	}
	last := len(f.versions) - 1
	x.version, f.versions = int(f.versions[last]), f.versions[:last]
	x.journal = slices.Clone(f.journal)
	x.pass.end()
	x.beginPass()
	return nil
}

// settleVersion is called once the pass has fitted the whole journal. A lower version commits no later than any entry.
func (x *execution) settleVersion() {
	if x.fallback != nil && x.fallback.parking != nil {
		x.push(item{version: new(int64(x.version))})
	}
	x.fallback = nil
}
