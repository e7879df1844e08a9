package programs

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"
)

// The sorts of op.
const (
	step      = "step"      // succeeds after Failures tries
	refusal   = "refusal"   // a step that returns a Failure after Failures tries
	hopeless  = "hopeless"  // a step that uses up its Tries
	sleep     = "sleep"     // for Takes
	block     = "block"     // a sleep that only a cancellation ends
	wait      = "wait"      // for a signal that comes
	timeout   = "timeout"   // a wait for one that does not
	call      = "call"      // to a ledger
	overdraft = "overdraft" // a call that the ledger refuses
	send      = "send"      // to a ledger
	all       = "all"       // a branch for each of Bodies
	child     = "child"     // whose input is Bodies[0]
	undo      = "undo"      // which runs Bodies[0]
)

// op is a statement of a program. No run executes one twice.
type op struct {
	Tag      int // unique in the program
	Sort     string
	Name     string // often that of another op, so that the count matters
	Takes    time.Duration
	Failures int  // tries or turns
	Tries    int  // zero for no limit
	Stops    bool // its error ends the body that it is in
	Bodies   [][]op
}

// When a program is cancelled.
const (
	never  = "never"
	atRest = "at rest" // once each branch has ended or is in a block, so that the result is still certain
	early  = "early"   // in a race with the run
)

type program struct {
	body    []op
	waits   []op // in the order in which their signals are sent
	cancels string
}

// scope is where a body is.
type scope struct {
	depth           int
	signal          string // no other branch waits for it
	inChild, inUndo bool
}

type generator struct {
	program
	random *rand.Rand
	tags   int
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

func generate(seed uint64) program {
	g := &generator{random: rand.New(rand.NewPCG(seed, 0))}
	g.cancels = pick(g.random, never, never, atRest, early)
	g.body = g.newBody(scope{}, 3+g.random.IntN(6))
	last := pick(g.random, step, refusal)
	if g.cancels != never {
		last = block
	}
	g.body = append(g.body, op{Tag: g.newTag(), Sort: last, Name: "last", Stops: true})
	return g.program
}

func (g *generator) newTag() int {
	g.tags++
	return g.tags
}

func (g *generator) newBody(in scope, size int) []op {
	in.signal = fmt.Sprint("signal ", g.newTag())
	body := make([]op, size)
	for i := range body {
		body[i] = g.newOp(in)
	}
	return body
}

func (g *generator) newSort(in scope) string {
	sorts := []string{step, step, step, refusal, hopeless, sleep, timeout, call, call, overdraft, send}
	if in.depth < 3 {
		sorts = append(sorts, all, all, child, undo, undo, undo)
	}
	if !in.inChild { // a signal needs a run that has begun
		sorts = append(sorts, wait, wait)
	}
	if g.cancels != never && !in.inUndo && in.depth > 0 {
		sorts = append(sorts, block)
	}
	return pick(g.random, sorts...)
}

func (g *generator) newOp(in scope) op {
	o := op{
		Tag:      g.newTag(),
		Sort:     g.newSort(in),
		Name:     pick(g.random, "a", "b"),
		Takes:    pick(g.random, 0, 0, time.Millisecond, time.Second, 5*time.Second), // the last outlasts a run's stay in memory
		Failures: pick(g.random, 0, 0, 0, 1, 3),
		Stops:    g.random.IntN(3) == 0,
	}
	inner := in
	inner.depth++
	bodies := 0
	switch o.Sort {
	case step, refusal:
		o.Tries = pick(g.random, 0, o.Failures+1) // none to spare for a try that a crash cuts short
	case hopeless:
		o.Tries = o.Failures + 1
	case wait:
		o.Name = in.signal
		g.waits = append(g.waits, o)
	case all:
		bodies = g.random.IntN(4)
	case child:
		bodies, inner.inChild = 1, true
	case undo:
		bodies, inner.inUndo = 1, true
	}
	for range bodies {
		o.Bodies = append(o.Bodies, g.newBody(inner, 1+g.random.IntN(3)))
	}
	return o
}

func (p program) String() string { return "cancelled: " + p.cancels + "\n" + describe(p.body, "") }

func describe(body []op, indent string) string {
	var text strings.Builder
	for _, o := range body {
		fmt.Fprintf(&text, "%s%d: %s %q takes=%v failures=%d tries=%d stops=%t\n",
			indent, o.Tag, o.Sort, o.Name, o.Takes, o.Failures, o.Tries, o.Stops)
		for _, inner := range o.Bodies {
			text.WriteString(indent + "  -\n" + describe(inner, indent+"    "))
		}
	}
	return text.String()
}
