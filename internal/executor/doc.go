// Package executor queues, runs, suspends and wakes tasks.
//
// A [Task] is sent to a [Port] and waits in that port's [Mailbox]. A mailbox that has tasks is given to its
// [Scheduler], which finds it a [Lane]. A lane runs one mailbox's slice, a bounded run of its tasks, at a time. It does
// so on a [Fiber], a coroutine that a task keeps while it waits for a [Signal].
// Each task belongs to an [Owner].
package executor
