package main

import (
	"fmt"
	"strings"
	"sync/atomic"
)

// event is something that a soak must have met, or it has shown nothing about it.
type event int

const (
	httpAnswered event = iota
	replaced
	readersReplaced
	shed
	poolRefused
	uploadStalled
	writerStalled
	serialTurn
	flushedInStop
	cancelledCall
	cancelledTimerCall
	cancelledRequest
	cancelledReply
	durableTurn
	hotSend
	slowTurn
	flakySend
	parkedSend
	burstReminder
	lockedVisit
	bridgeAnswered
	eventStreamed
	blockedInSleep
	blockedOnMutex
	blockedOnChannel
	eventKinds
)

var eventNames = [eventKinds]string{
	httpAnswered:       "HTTP requests",
	replaced:           "replacements",
	readersReplaced:    "replacements of a topic's readers",
	shed:               "requests that overload kept from their handler",
	poolRefused:        "calls refused by a full pool",
	uploadStalled:      "stalled uploads",
	writerStalled:      "TCP clients that never read",
	serialTurn:         "Serial turns",
	flushedInStop:      "batches flushed during a stop",
	cancelledCall:      "blocking calls cancelled and logged",
	cancelledTimerCall: "timers' calls cancelled and logged",
	cancelledRequest:   "requests cancelled and logged",
	cancelledReply:     "kept requests cancelled and logged",
	durableTurn:        "payments, each a durable turn with a send and a reminder",
	hotSend:            "sends in bursts to hot keys",
	slowTurn:           "sends with slow turns",
	flakySend:          "sends that fail for a while",
	parkedSend:         "sends that are parked",
	burstReminder:      "reminders set in bursts",
	lockedVisit:        "additions to a stored counter under a lock",
	bridgeAnswered:     "requests over the bridge that called HTTP",
	eventStreamed:      "server-sent events",
	blockedInSleep:     "tasks blocked in time.Sleep",
	blockedOnMutex:     "tasks blocked on a mutex that another instance held",
	blockedOnChannel:   "tasks blocked on a channel",
}

type eventCounts [eventKinds]atomic.Int64

func (c *eventCounts) missing() (names []string) {
	for e, name := range eventNames {
		if c[e].Load() == 0 {
			names = append(names, name)
		}
	}
	return names
}

func (c *eventCounts) String() string {
	var text strings.Builder
	for e, name := range eventNames {
		fmt.Fprintf(&text, "%9d %s\n", c[e].Load(), name)
	}
	return text.String()
}
