package workflow

import (
	"slices"
	"time"

	"github.com/vertigo/vertigo/proto/storev1"
)

// mail is a signal, an answer or a cancellation. Only the execution writes the journal, so what comes from outside waits
// beside that until the execution makes an entry of it, in a commit that removes the mail.
type mail struct {
	*storev1.Mail
	number uint32
}

// mailbox is an execution's part for it. The execution's mutex guards it.
type mailbox struct {
	unread       []*mail // in order
	seen         uint32  // the number of the last that is known of
	hasNew       bool
	waits        map[string][]*work // by signal, oldest first; some may be decided
	isCancelled  bool               // the cancellation has been stored
	cancelling   bool               // the cancellation has been read, and has not been applied
	cancellation *storev1.Error     // nil until it has
	held         []*work            // that start once it has
}

// receive takes the mutex, and is given each mail once it has committed.
func (x *execution) receive(m *mail) {
	x.mu.Lock()
	defer x.unlock()
	x.isCancelled = x.isCancelled || m.GetCancel()
	if m.number > x.seen { // else the load has found it
		x.seen, x.hasNew = m.number, true
		x.unread = append(x.unread, m)
		x.advance()
	}
}

// A Wait's timeout waits so often, and so long, for signals that were stored within its limit.
const (
	maxPutOffs = 500
	putOffFor  = 10 * time.Millisecond
)

// checkTimeout ends a Wait whose time is up, unless such a signal is on its way. It takes the mutex.
func (x *execution) checkTimeout(t *runTurn, w *work) error {
	h := x.host
	x.mu.Lock()
	until := w.until
	x.mu.Unlock()
	err := h.store.CatchUp(t)
	if err != nil {
		return err
	}
	coming, _, err := findSend(t, h.store, x.at, signalMethod, until)
	if err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	isOnItsWay := coming != nil || x.hasNew || x.seen != t.State.GetMail()
	switch {
	case w.decided || x.phase != live:
	case isOnItsWay && w.putOff < maxPutOffs:
		w.putOff++
		h.ctx.Timers().Clear(&w.timer)
		h.ctx.Timers().Set(&w.timer, h.rt.Now().Add(putOffFor), w)
	default:
		w.timeOut()
	}
	return nil
}

// The caller of each method below holds the mutex.

// addLoaded merges the mail that was stored with any that has come during the load.
func (x *execution) addLoaded(stored []*mail) {
	all := append(stored, x.unread...)
	slices.SortFunc(all, func(a, b *mail) int { return int(a.number) - int(b.number) })
	x.unread = slices.CompactFunc(all, func(a, b *mail) bool { return a.number == b.number })
	if len(x.unread) > 0 {
		x.seen, x.hasNew = max(x.seen, x.unread[len(x.unread)-1].number), true
	}
}

func isDecided(w *work) bool { return w.decided }

func (x *execution) addWait(w *work) {
	if x.waits == nil {
		x.waits = map[string][]*work{}
	}
	x.waits[w.call.name()] = append(slices.DeleteFunc(x.waits[w.call.name()], isDecided), w)
}

// readMail gives each mail, in order, to the work that waits for it. It stops after a cancellation, until that is applied.
func (x *execution) readMail(hasNewWork bool) {
	if x.cancelling || !x.hasNew && !hasNewWork {
		return
	}
	x.unread = slices.DeleteFunc(x.unread, func(m *mail) bool {
		switch {
		case x.cancelling:
			return false
		case m.GetCancel():
			x.cancelling = true
			cancellation := &storev1.Entry{Event: storev1.Entry_EVENT_CANCELLED, At: time.Now().UnixNano(), Error: m.GetError()}
			x.push(item{entry: cancellation, mail: m})
			return true
		case m.GetSignal() != "":
			return x.give(m, x.takeWait(m))
		}
		x.give(m, x.findAnswered(m))
		return true // an answer that finds no work is for a purged run of the same key
	})
	x.hasNew = x.cancelling
}

// give reports false if w is nil.
func (x *execution) give(m *mail, w *work) bool {
	if w == nil {
		return false
	}
	end := w.end(encoded{value: m.GetValue()}, m.GetError())
	end.mail = m
	x.push(end)
	return true
}

// takeWait returns the oldest Wait whose limit the signal came within, and that has not been cancelled, or nil.
func (x *execution) takeWait(signal *mail) *work {
	name := signal.GetSignal()
	waits := slices.DeleteFunc(x.waits[name], isDecided)
	if len(waits) == 0 {
		delete(x.waits, name)
		return nil
	}
	x.waits[name] = waits
	at := slices.IndexFunc(waits, func(w *work) bool {
		isInTime := signal.GetAt() <= w.until || w.until == w.started
		return isInTime && !w.meetsCancellation()
	})
	if at < 0 {
		return nil
	}
	return waits[at]
}

func (x *execution) findAnswered(answer *mail) *work {
	token := string(answer.GetToken())
	w := x.works[token[:min(len(token), placeSize)]]
	if w == nil || !w.sent || w.decided || token != string(x.replyTo(w).GetToken()) {
		return nil
	}
	return w
}

func (x *execution) replyTo(w *work) *storev1.ReplyTo {
	return &storev1.ReplyTo{Kind: x.at.Shard.Kind, Key: []byte(x.at.Key), Token: []byte(w.call.place() + x.stepID(w.call))}
}
