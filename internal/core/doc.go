// Package core holds what Vertigo's packages share and users must not touch: enqueueing, suspending,
// and the phases in which a context winds down.
//
// A [Task] is sent to a [Port] and waits in that port's [Mailbox]. A [Lane] runs its mailboxes one task
// at a time on a fiber, a coroutine that a task keeps while it waits for a [Signal]. The scheduler
// decides which goroutine drives a lane. A [Context] is one life of an instance, and owns its [Resource]s.
package core
