package core

import (
	"cmp"
	"sync"
	"time"
)

// Group is what the instances of one deployment have in common. A replacement is a new group with the
// same ID and Lasting. The exported fields do not change once an instance exists.
type Group struct {
	ID           string // empty outside deployments
	Name         string // for people: the name deployed, or the verticle's type
	Lasting      string // 16 bytes that, unlike ID, are the same at each start of a program, and so on each node that runs it
	Count        int
	Config       []byte // JSON, or nil
	Serial       bool
	Kind         Kind
	Limits       *Limits // never nil; most groups share NoLimits
	LoopGroup    string
	Workers      Workers
	Token        uint64 // the fencing token of the lease that it runs under, or zero
	Parent       *Group // nil at the top of the tree
	standByAbove *Group // the nearest ancestor that may be standing by; none can begin to later

	mu      sync.Mutex
	standBy *standBy // nil unless it is standing by
}

type standBy struct {
	replaces *Group
	switches []func()
}

// Limits are a deployment's own times. Zero stands for the usual one.
type Limits struct {
	Task      time.Duration // for the watchdog
	DrainWait time.Duration // for pending work that makes no progress
}

// NoLimits never changes.
var NoLimits = new(Limits)

// SetParent puts a new group in the tree.
func (g *Group) SetParent(parent *Group) {
	g.Parent, g.standByAbove = parent, parent.nearestStandBy()
}

// nearestStandBy returns g or the nearest ancestor that may be standing by, or nil.
func (g *Group) nearestStandBy() *Group {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.standBy != nil {
		return g
	}
	return g.standByAbove
}

// StandBy marks g as the coming replacement of old.
func (g *Group) StandBy(old *Group) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.standBy = &standBy{replaces: old}
}

// Within reports whether g is ancestor or descends from it.
func (g *Group) Within(ancestor *Group) bool {
	for g != nil && g != ancestor {
		g = g.Parent
	}
	return g != nil
}

// AtTakeOver finds the nearest group, g or an ancestor, that is standing by, and calls enlist with it and
// the group that it is to replace. The function that enlist returns, if any, runs in TakeOver.
// AtTakeOver reports whether enlist said, of any, that the caller stands by.
func (g *Group) AtTakeOver(enlist func(old, successor *Group) (takeOver func(), standsBy bool)) bool {
	if g == nil {
		return false
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.standBy != nil {
		if takeOver, standsBy := enlist(g.standBy.replaces, g); standsBy {
			if takeOver != nil {
				g.standBy.switches = append(g.standBy.switches, takeOver)
			}
			return true
		}
	}
	return g.standByAbove.AtTakeOver(enlist)
}

// TakeOver moves the traffic of the replaced group to g.
func (g *Group) TakeOver() {
	g.mu.Lock()
	switches := cmp.Or(g.standBy, new(standBy)).switches
	g.standBy = nil
	g.mu.Unlock()
	for _, takeOver := range switches {
		takeOver()
	}
}
