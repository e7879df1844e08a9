package core

import (
	"iter"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stats"
)

// Collection is a runtime's statistics, as its packages report them. It reads only atomics and what brief locks
// guard, never a mailbox, so it works while every loop is blocked. They are not of a single instant.
type Collection struct {
	// EachAddress must not begin another collection.
	EachAddress func(stats.Address)
	// Mailboxes is filled, for the mailboxes that have had messages, unless it is nil.
	Mailboxes map[*executor.Mailbox]stats.Mailbox
	// Queued is how many messages and posted tasks each lane has yet to finish or begin.
	Queued map[*executor.Lane]int

	Loops       []LoopStats
	Pools       []stats.Pool
	Stuck       []stats.Incident
	Servers     []stats.Server
	Generations []Generation
	Kinds       []stats.Kind
	Workflows   []stats.Workflow
	Nodes       []stats.Node
	// Consumers yields the mailbox of each consumer of an address, and whether that is full. It is nil without a bus.
	Consumers func(address string) iter.Seq2[*executor.Mailbox, bool]
}

// Collect fills s.
func (rt *Runtime) Collect(s *Collection) {
	s.Queued = map[*executor.Lane]int{}
	for _, c := range rt.Contexts() {
		if queued, _ := c.Pending(); queued != 0 {
			s.Queued[c.Lane()] += queued
		}
	}
	for _, report := range rt.Collectors.List() {
		(*report)(s)
	}
}

// AddMailbox adds the messages of one consumer's port.
func (s *Collection) AddMailbox(port *executor.Port, h stats.Mailbox) {
	if h.Backlog > 0 {
		s.Queued[port.Mailbox().Lane()] += h.Backlog
	}
	if s.Mailboxes != nil && h != (stats.Mailbox{}) {
		sum := s.Mailboxes[port.Mailbox()]
		s.Mailboxes[port.Mailbox()] = stats.Mailbox{Backlog: sum.Backlog + h.Backlog, Finished: sum.Finished + h.Finished}
	}
}

// LoopStats are one event loop's.
type LoopStats struct {
	Name string
	// Added is set for a loop that stands in while others are blocked, and will end.
	Added bool
	Lane  *executor.Lane
	Busy  time.Duration
}

// Generation is the instances of one group.
type Generation struct {
	Group     *Group
	Count     int
	Instances iter.Seq[Observable]
}

// Observable is an instance as a collection sees it. Its methods may be called from any goroutine.
type Observable interface {
	// Life returns the current context.
	Life() *Context
	Status() stats.Status
}

// Pending returns how many tasks are suspended, and what to add to the consumers' backlogs to have the number
// that are queued: the posted tasks, less the messages whose handlers are suspended.
func (c *Context) Pending() (queued, suspended int) {
	suspended, messages := c.owner.Suspended()
	return int(c.posted.Load()) - messages, suspended
}
