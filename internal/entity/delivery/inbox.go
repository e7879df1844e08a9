package delivery

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxRead is how many bytes of a key's sends are read at once. Among those, the oldest goes first.
	maxRead = 4 << 20
	// heldPage is how many keys are listed at once while a sender is held, so that a long line behind a send that fails
	// costs the other senders little.
	heldPage = 256
	// batchSize is how many are offered at once.
	batchSize = 64
)

// inbox is one key's stored sends. One goroutine at a time reads it, always from its start and only once the turns of
// the last read have ended. So none is delivered twice, or ahead of an earlier one from its sender.
// The queue's mutex guards the fields.
type inbox struct {
	queue          *Queue
	key            string
	ready, reading bool
	held           map[string]timer.Instant // until when, for each sender whose send has failed
	passedOver     map[string]bool          // the senders that this read leaves out, even if they are no longer held
	timer          timer.Entry
}

// batch is sends that were offered together.
type batch struct {
	inbox    *inbox
	open     executor.Latch
	cutShort bool // one has stayed in the store, so the rest must too; guarded by the queue's mutex
}

// Admission is whether a send that has reached the head of its key's queue is to have its turn.
type Admission uint8

// The admissions.
const (
	Admitted Admission = iota
	// PassedOver is for a send behind one of its sender's that has failed. It ends as Done, and is read again later.
	PassedOver
	// CutShort is for a send behind one that has had no outcome. It ends as Skipped.
	CutShort
)

// Admit is called before the turn of a send.
func (q *Queue) Admit(send *Item) Admission {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case send.batch.cutShort:
		return CutShort
	case send.batch.inbox.passedOver[records.SenderOf(send.ID)]:
		return PassedOver
	}
	return Admitted
}

// Returned is called after an item's turn, with the outcome that its commit is to have, and before the key's next turn
// begins. It keeps a send that has failed from being overtaken.
func (q *Queue) Returned(item *Item, outcome Outcome) {
	if item.IsReminder() || outcome == Done || outcome == Parked {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch outcome {
	case Failed:
		item.batch.inbox.hold(item, AfterFailure.Pause(int(item.Message.GetAttempts())+1))
	case Unreadable:
		item.batch.inbox.hold(item, AfterFailure.Longest)
	default:
		item.batch.cutShort = true
	}
}

// OnTimer ends the first of the pauses of the senders that are held.
func (in *inbox) OnTimer(closed error) {
	if closed == nil {
		in.queue.update(func() { in.queue.inboxOf(in.key).wake() })
	}
}

// The caller of sendEnded, wake, hold, beginRead and endRead holds the queue's mutex.

func (b *batch) sendEnded(outcome Outcome) {
	if outcome == Skipped || outcome == StoreFailed {
		b.cutShort = true
	}
	b.open.Done()
}

// wake has the inbox read once more.
func (in *inbox) wake() {
	if !in.ready && !in.reading {
		in.queue.mail.ready.Push(in)
	}
	in.ready = true
}

func (in *inbox) hold(send *Item, d time.Duration) {
	if in.held == nil {
		in.held = map[string]timer.Instant{}
	}
	sender := records.SenderOf(send.ID)
	in.held[sender] = in.queue.kind.Runtime.Now().Add(d)
	in.passedOver[sender] = true
}

// beginRead is given the epoch from before the read, so that Offer refuses the sends if another node has had the shard since.
func (in *inbox) beginRead(epoch uint64) {
	rt := in.queue.kind.Runtime
	now := rt.Now()
	maps.DeleteFunc(in.held, func(_ string, until timer.Instant) bool { return until <= now })
	in.ready = false
	in.reading = true
	in.passedOver = map[string]bool{}
	for sender := range in.held {
		in.passedOver[sender] = true
	}
	rt.Go(role, func() {
		complete, err := in.deliverAll(epoch)
		in.queue.warnOfRead(err)
		in.queue.update(func() { in.endRead(complete, err) })
	})
}

func (in *inbox) endRead(complete bool, err error) {
	q := in.queue
	if err != nil {
		q.storeFailed()
	}
	again := in.ready || !complete
	in.ready = false
	in.reading = false
	in.passedOver = nil
	q.mail.reading--
	q.kind.Timers.Clear(&in.timer)
	switch {
	case again:
		in.wake()
	case len(in.held) > 0:
		q.kind.Timers.Set(&in.timer, slices.Min(slices.Collect(maps.Values(in.held))), in)
	default:
		q.removeInbox(in)
	}
}

// deliverAll delivers what the inbox has now, and reports false if it has to be read again. If that is too much to
// read at once it goes on with the next sender, so that one with a long line holds up no other.
func (in *inbox) deliverAll(epoch uint64) (complete bool, err error) {
	rest := in.queue.shard.At(in.key).All(storage.Inboxes)
	for complete = true; ; complete = false {
		sends, more, err := in.read(rest)
		if err != nil {
			return false, err
		}
		if more {
			rest = afterSender(rest, sends[len(sends)-1].Key)
		}
		slices.SortFunc(sends, func(a, b storage.Entry) int {
			return strings.Compare(records.StampOf(a.Key.Item), records.StampOf(b.Key.Item))
		})
		if !in.deliver(epoch, sends) {
			return false, nil
		}
		if !more {
			return complete, nil
		}
	}
}

func afterSender(r storage.Range, of storage.Key) storage.Range {
	of.Item = records.SenderOf(of.Item) + records.LastItem
	return r.After(of)
}

// read returns about maxRead of the sends in a range, without those of the senders that are passed over.
func (in *inbox) read(rest storage.Range) (sends []storage.Entry, more bool, _ error) {
	q := in.queue
	q.mu.Lock()
	passedOver := maps.Clone(in.passedOver)
	q.mu.Unlock()
	for room := maxRead; room > 0; {
		part, isLast, err := in.nextPart(rest, passedOver)
		if err != nil || part == nil {
			return sends, false, err
		}
		page, err := q.kind.Store.Scan(context.Background(), *part, room)
		for _, send := range page.Entries {
			rest = rest.After(send.Key)
			if !passedOver[records.SenderOf(send.Key.Item)] {
				sends = append(sends, send)
				room -= send.Size()
			}
		}
		if err != nil || !page.More || isLast && len(page.Entries) == part.Limit {
			return sends, false, err
		}
	}
	return sends, true, nil
}

// nextPart returns the first run of sends in a range whose senders are not passed over, or nil. It lists keys to find
// that, so that no body of the others is read. isLast says that only such others follow.
func (in *inbox) nextPart(rest storage.Range, passedOver map[string]bool) (part *storage.Range, isLast bool, _ error) {
	if len(passedOver) == 0 {
		return &rest, true, nil
	}
	if passedOver[records.SenderOf(rest.AfterItem)] {
		rest = afterSender(rest, storage.Key{ID: rest.AfterID, Item: rest.AfterItem})
	}
	isWanted := func(key storage.Key) bool { return !passedOver[records.SenderOf(key.Item)] }
	for rest.Limit = heldPage; ; {
		keys, err := in.queue.kind.Store.Keys(context.Background(), rest)
		first := slices.IndexFunc(keys, isWanted)
		switch {
		case err != nil, first < 0 && len(keys) < heldPage:
			return nil, false, err
		case first < 0:
			rest = afterSender(rest, keys[len(keys)-1])
			continue
		case first > 0:
			rest = afterSender(rest, keys[first-1])
		}
		end := first
		for end < len(keys) && isWanted(keys[end]) {
			end++
		}
		rest.Limit = end - first
		return &rest, len(keys) < heldPage && !slices.ContainsFunc(keys[end:], isWanted), nil
	}
}

// deliver offers the sends, a batch at a time, and waits for them to end. It reports false if it was cut short.
func (in *inbox) deliver(epoch uint64, sends []storage.Entry) bool {
	q := in.queue
	for len(sends) > 0 {
		b := &batch{inbox: in}
		var items []*Item
		items, sends = b.take(sends)
		b.open.Add(len(items))
		if !q.target.Offer(epoch, items) {
			return false
		}
		_ = b.open.Wait(context.Background()) // every item ends, at the latest with its host
		q.mu.Lock()
		cutShort := b.cutShort
		q.mu.Unlock()
		if cutShort {
			return false
		}
	}
	return true
}

// take returns the batch's items, which are the first sends whose senders are not passed over.
func (b *batch) take(sends []storage.Entry) (items []*Item, rest []storage.Entry) {
	in := b.inbox
	var taken []storage.Entry
	in.queue.mu.Lock()
	for ; len(sends) > 0 && len(taken) < batchSize; sends = sends[1:] {
		if !in.passedOver[records.SenderOf(sends[0].Key.Item)] {
			taken = append(taken, sends[0])
		}
	}
	in.queue.mu.Unlock()
	for _, send := range taken {
		item := &Item{Key: in.key, ID: send.Key.Item, batch: b}
		if item.Message, item.Err = records.DecodeMessage(send.Value); item.Err != nil {
			item.Message = &storev1.Message{Body: send.Value}
		}
		items = append(items, item)
	}
	return items, sends
}
