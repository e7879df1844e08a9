package eventbus

import (
	"errors"
	"math"
	"slices"

	"github.com/vertigo/vertigo/internal/container"
)

// The sends that wait for room at a route stand in lines, one for each set of consumers that they can go to, so a full
// consumer holds up only what is for it. Of the lines that can move, the one with the oldest head goes first. A message
// from another node never overtakes an earlier one on the way to the same consumer.
//
// The route's mutex guards all of this.
type waitingLines struct {
	lines     []*waitingLine // none is empty
	lastPlace uint64
}

type waitingLine struct {
	lineKey
	sends container.List[*waitingSend]
	full  bool // during one offerWaiting
}

type lineKey struct {
	localOnly, fromRemote, published bool
	group                            string
}

var inboundSends = lineKey{localOnly: true, fromRemote: true}

func (m *outgoing) lineKey() lineKey {
	return lineKey{m.localOnly, m.fromRemote, m.env != nil && m.env.published, m.group}
}

func (l *waitingLine) head() *waitingSend { return l.sends.First() }

func (q *waitingLines) find(key lineKey) *waitingLine {
	for _, line := range q.lines {
		if line.lineKey == key {
			return line
		}
	}
	return nil
}

func (q *waitingLines) push(w *waitingSend) {
	line := q.find(w.lineKey())
	if line == nil {
		line = &waitingLine{lineKey: w.lineKey()}
		q.lines = append(q.lines, line)
	}
	q.lastPlace++
	w.place, w.line = q.lastPlace, line
	line.sends.Push(&w.link, w)
}

// remove reports whether w was waiting.
func (q *waitingLines) remove(w *waitingSend) bool {
	if !w.line.sends.Remove(&w.link) {
		return false
	}
	if w.line.sends.Empty() {
		q.lines = slices.DeleteFunc(q.lines, func(line *waitingLine) bool { return line == w.line })
	}
	return true
}

// next returns the oldest head of a line that has not been found full.
func (q *waitingLines) next() (oldest *waitingSend) {
	for _, line := range q.lines {
		if w := line.head(); !line.full && (oldest == nil || w.place < oldest.place) {
			oldest = w
		}
	}
	return oldest
}

// isAhead reports whether a line has a message that came before m.
func (q *waitingLines) isAhead(key lineKey, m *outgoing) bool {
	line := q.find(key)
	return line != nil && line.head().place < m.place
}

// awaitsPublish reports whether a send from another node must leave the receiver's room to an earlier publish.
func (q *waitingLines) awaitsPublish(to *receiver, m *outgoing) bool {
	key := lineKey{localOnly: true, fromRemote: true, published: true}
	if to.publishGroup != nil {
		key.group = *to.publishGroup
	}
	return q.isAhead(key, m)
}

// offerInTurn offers a message that has a place. The caller holds mu.
func (r *route) offerInTurn(m *outgoing) (full int, err error) {
	if m.fromRemote && (r.lines.isAhead(inboundSends, m) || r.lines.isAhead(m.lineKey(), m)) {
		return 0, ErrFull
	}
	return r.offerInbound(m)
}

// offerBehindWaiting offers a message that has just come from another node, while earlier ones wait.
func (r *route) offerBehindWaiting(m *outgoing) (full int, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	m.place = math.MaxUint64
	return r.offerInTurn(m)
}

// offerWaiting returns the messages from other nodes that have failed, in whole or in part.
func (r *route) offerWaiting() (failed []*waitingSend) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, line := range r.lines.lines {
		line.full = false
	}
	for w := r.lines.next(); w != nil; w = r.lines.next() {
		if w.full, w.err = r.offerInTurn(&w.outgoing); errors.Is(w.err, ErrFull) {
			w.line.full = true
			continue
		} else if errors.Is(w.err, ErrNoHandlers) {
			w.err = errConsumerGone
		}
		r.endWait(w)
		if w.fromRemote && (w.err != nil || w.full > 0) {
			failed = append(failed, w)
		}
	}
	return failed
}
