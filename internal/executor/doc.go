// Package executor queues, runs, suspends and wakes tasks.
//
// A [Task] is sent to a [Port] and waits in that port's [Mailbox]. A [Lane] runs its mailboxes one task at a
// time on a [Fiber], a coroutine that a task keeps while it waits for a [Signal]. Each task belongs to an
// [Owner]. Which goroutine drives a lane is up to its [Driver].
package executor
