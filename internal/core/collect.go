package core

import "time"

// Collection is a runtime's figures, as its packages report them. It reads only atomics and what brief locks
// guard, never a mailbox, so it works while every loop is blocked. The figures are not of a single instant.
type Collection struct {
	// EachAddress is called under the bus's lock, so it must be quick and must not use the runtime.
	EachAddress func(AddressStats)
	// Mailboxes is filled, for the mailboxes that have had messages, unless it is nil.
	Mailboxes map[*Mailbox]MailboxStats
	// Queued is how many messages and posted tasks each lane has yet to finish or begin.
	Queued map[*Lane]int

	Loops       []LoopStats
	Pools       []PoolStats
	Stuck       []Incident
	Servers     []ServerStats
	Generations []Generation
}

// Collect fills s.
func (rt *Runtime) Collect(s *Collection) {
	s.Queued = map[*Lane]int{}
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
func (s *Collection) AddMailbox(port *Port, h MailboxStats) {
	if h.Backlog > 0 {
		s.Queued[port.lane] += h.Backlog
	}
	if s.Mailboxes != nil && h != (MailboxStats{}) {
		sum := s.Mailboxes[port.box]
		s.Mailboxes[port.box] = MailboxStats{sum.Backlog + h.Backlog, sum.Finished + h.Finished}
	}
}

// MailboxStats is the messages that consumers have, and have had.
type MailboxStats struct {
	Backlog  int
	Finished uint64
}

// AddressStats has the fields of inspect.Address.
type AddressStats struct {
	Name                                string
	Consumers, RemoteConsumers, Backlog int
	Sent, Handled, Refused, DeadLetters uint64
}

// Add adds the numbers of other.
func (a *AddressStats) Add(other AddressStats) {
	a.Consumers += other.Consumers
	a.RemoteConsumers += other.RemoteConsumers
	a.Backlog += other.Backlog
	a.Sent += other.Sent
	a.Handled += other.Handled
	a.Refused += other.Refused
	a.DeadLetters += other.DeadLetters
}

// LoopStats are one event loop's.
type LoopStats struct {
	Name string
	Lane *Lane
	Busy time.Duration
}

// PoolStats has the fields of scheduler.PoolStats.
type PoolStats struct {
	Name            string
	Size            int
	Queued, Running int
	Done, Rejected  uint64
}

// ServerStats has the fields of inspect.Server.
type ServerStats struct {
	Protocol, Address    string
	Members, Connections int
	Accepted, Refused    uint64
}

// Generation is the instances of one group.
type Generation struct {
	Group     *Group
	Instances []Instance
}

// Status is what an instance says of itself.
type Status struct {
	Stage            string
	Restarts, Queued int // Queued counts the messages to its PID
}

// suspendedMessage is what a suspended handler adds to Context.waiting, beside the one that any task does.
const suspendedMessage = 1 << 32

// Pending returns how many tasks are suspended, and what to add to the consumers' backlogs to have the number
// that are queued: the posted tasks, less the messages whose handlers are suspended.
func (c *Context) Pending() (queued, suspended int) {
	waiting := c.waiting.Load()
	return int(c.posted.Load()) - int(waiting/suspendedMessage), int(waiting % suspendedMessage)
}
