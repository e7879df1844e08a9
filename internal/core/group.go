package core

import "sync"

// Group is what the instances of one deployment have in common. A replacement is a new group with the
// same ID. The exported fields do not change once an instance exists.
type Group struct {
	ID        string // empty outside deployments
	Name      string // for people: the name deployed, or the verticle's type
	Count     int
	Config    []byte // JSON, or nil
	Kind      Kind
	LoopGroup string
	Workers   Workers

	mu       sync.Mutex
	replaces *Group
	switches []func()
}

// StandBy marks g as the coming replacement of old.
func (g *Group) StandBy(old *Group) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.replaces = old
}

// AtTakeOver calls enlist, with the group that g is to replace, if g is still standing by. The function
// that enlist returns, if any, runs in TakeOver. AtTakeOver reports whether it returned one.
func (g *Group) AtTakeOver(enlist func(old *Group) (takeOver func())) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.replaces == nil {
		return false
	}
	takeOver := enlist(g.replaces)
	if takeOver != nil {
		g.switches = append(g.switches, takeOver)
	}
	return takeOver != nil
}

// TakeOver moves the traffic of the replaced group to g.
func (g *Group) TakeOver() {
	g.mu.Lock()
	switches := g.switches
	g.replaces, g.switches = nil, nil
	g.mu.Unlock()
	for _, takeOver := range switches {
		takeOver()
	}
}
