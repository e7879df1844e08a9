package entity

import (
	std "context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

const (
	// maxReady is how many of a shard's keys are listed as having mail. The store has the rest.
	maxReady = 256
	// batchSize is how many of a key's sends are read, and queued, at once.
	batchSize = 64
)

// mail is what a shard knows of its inboxes. Each key with a stored send has an inbox that is ready, being read
// or held, or else a scan of the store is due. The shard's mutex guards it.
type mail struct {
	inboxes map[string]*inbox
	ready   container.FIFO[*inbox]
	reading int

	rescan   bool   // from the start
	after    string // the key at which a scan goes on, or empty
	scanning bool
}

// inbox is one key's stored sends. One goroutine at a time reads it, always from its start and only once the turns
// of the last read have ended. So none is delivered twice, or ahead of an earlier one from its sender.
type inbox struct {
	shard          *shard
	key            string
	ready, reading bool
	held           map[string]timer.Instant // until when, for each sender whose send has failed
	failed         map[string]bool          // the senders that this read passes over, even if they are no longer held
	epoch          uint64                   // the shard's as this read began, since what another owner has done meanwhile would not show
	timer          timer.Entry
}

// batch is sends that were queued together.
type batch struct {
	inbox    *inbox
	open     executor.Latch
	cutShort bool // one has stayed in the store, so the rest must too; guarded by the shard's mutex
}

// The caller of each method below holds the shard's mutex, unless that says otherwise.

func (s *shard) rescanInboxes() { s.mail.rescan = true }

// hasMail notes that a key has a stored send, from that sender if it is not empty.
func (s *shard) hasMail(key, sender string) {
	in := s.mail.inboxes[key]
	switch {
	case in == nil && s.mail.ready.Len() >= maxReady:
		s.mail.rescan = true
	case in == nil:
		s.inboxOf(key).wake()
	case in.held[sender] == 0:
		in.wake()
	}
}

func (s *shard) inboxOf(key string) *inbox {
	if s.mail.inboxes == nil {
		s.mail.inboxes = map[string]*inbox{}
	}
	if s.mail.inboxes[key] == nil {
		s.mail.inboxes[key] = &inbox{shard: s, key: strings.Clone(key)}
	}
	return s.mail.inboxes[key]
}

// wake has the inbox read once more.
func (in *inbox) wake() {
	if !in.ready && !in.reading {
		in.shard.mail.ready.Push(in)
	}
	in.ready = true
}

func (in *inbox) hold(sender string, d time.Duration) {
	if in.held == nil {
		in.held = map[string]timer.Instant{}
	}
	in.held[sender], in.failed[sender] = in.shard.kind.rt.Now().Add(d), true
}

// OnTimer takes the mutex itself.
func (in *inbox) OnTimer(closed error) {
	s := in.shard
	if closed == nil {
		s.mu.Lock()
		defer s.unlockAndAnswer()
		s.inboxOf(in.key).wake()
		s.pump()
	}
}

func (s *shard) pumpInboxes() {
	m := &s.mail
	for m.reading < maxDeliveries && m.ready.Len() > 0 {
		in, now := m.ready.Pop(), s.kind.rt.Now()
		maps.DeleteFunc(in.held, func(_ string, until timer.Instant) bool { return until <= now })
		in.ready, in.reading, in.failed, in.epoch = false, true, map[string]bool{}, s.epoch()
		for sender := range in.held {
			in.failed[sender] = true
		}
		m.reading++
		s.kind.rt.Go(role, in.read)
	}
	if m.ready.Len() == 0 && !m.scanning && (m.rescan || m.after != "") {
		s.scanInboxes()
	}
}

// scanInboxes finds the next few keys that have mail.
func (s *shard) scanInboxes() {
	m := &s.mail
	m.scanning, m.rescan = true, m.rescan && m.after != ""
	r := storage.Range{Partition: s.partition(storage.Inboxes), AfterID: m.after, AfterItem: lastItem, Limit: maxReady}
	s.scan(r, func(keys []storage.Key, ok bool) {
		m.scanning = false
		if !ok {
			m.rescan = true
			return
		}
		for _, key := range keys {
			if in := s.inboxOf(key.ID); in.held[senderOf(key.Item)] == 0 {
				in.wake()
			}
		}
		m.after = ""
		if len(keys) == maxReady {
			m.after = keys[maxReady-1].ID
		}
	})
}

// read delivers what the inbox has now. It takes the mutex itself, as do deliverAll, list, nextBatch and deliver.
func (in *inbox) read() {
	s := in.shard
	complete, err := in.deliverAll()
	s.warnOfRead(err)
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if err != nil {
		s.storeFailed()
	}
	again := in.ready || !complete
	in.ready, in.reading, in.failed = false, false, nil
	s.mail.reading--
	s.kind.timers.Clear(&in.timer)
	switch {
	case again:
		in.wake()
	case len(in.held) > 0:
		s.kind.timers.Set(&in.timer, slices.Min(slices.Collect(maps.Values(in.held))), in)
	default:
		delete(s.mail.inboxes, in.key)
		if len(s.mail.inboxes) == 0 {
			s.mail.inboxes = nil
		}
	}
	s.pump()
}

func (in *inbox) deliverAll() (complete bool, err error) {
	client, ctx := in.shard.kind.client, std.Background()
	rest, err := in.list()
	for err == nil && len(rest) > 0 {
		var keys []storage.Key
		var records []storage.Record
		if keys, rest = in.nextBatch(rest); len(keys) == 0 {
			break
		}
		if records, err = client.GetAll(ctx, keys); err == nil && !in.deliver(keys, records) {
			return false, nil
		}
	}
	return err == nil, err
}

// list returns the keys of the sends, oldest first. It skips most of those whose sender is held, so that a long
// line behind one that fails costs the others little.
func (in *inbox) list() (keys []storage.Key, _ error) {
	s := in.shard
	rest := s.location(in.key).all(storage.Inboxes)
	s.mu.Lock()
	held := maps.Clone(in.failed)
	s.mu.Unlock()
	if len(held) > 0 {
		rest.Limit = maxReady
	}
	for {
		page, err := s.kind.client.Keys(std.Background(), rest)
		keys = append(keys, page...)
		if err != nil || len(page) == 0 || len(page) != rest.Limit {
			slices.SortFunc(keys, func(a, b storage.Key) int { return strings.Compare(stampOf(a.Item), stampOf(b.Item)) })
			return keys, err
		}
		if rest = rest.After(page[len(page)-1]); held[senderOf(rest.AfterItem)] {
			rest.AfterItem = senderOf(rest.AfterItem) + lastItem
		}
	}
}

func (in *inbox) nextBatch(keys []storage.Key) (next, rest []storage.Key) {
	in.shard.mu.Lock()
	defer in.shard.mu.Unlock()
	for ; len(keys) > 0 && len(next) < batchSize; keys = keys[1:] {
		if sender := senderOf(keys[0].Item); !in.failed[sender] {
			next = append(next, keys[0])
		}
	}
	return next, keys
}

// deliver queues the sends and waits for them to end. It reports false if the inbox has to be read again.
func (in *inbox) deliver(keys []storage.Key, records []storage.Record) bool {
	s, b := in.shard, &batch{inbox: in}
	var calls []*call
	for i, record := range records {
		if !record.Found { // it has been dropped
			continue
		}
		d := &delivery{item: keys[i].Item, turnID: stampOf(keys[i].Item), batch: b, message: new(storev1.Message)}
		if d.err = decodeRecord(record.Value, d.message); d.err != nil {
			d.message = &storev1.Message{Body: record.Value}
		}
		c := &call{op: opDeliver, key: in.key, shard: s, stored: d}
		c.fromMessage(d.message.GetMethod(), d.message)
		d.attempts, calls = d.message.GetAttempts(), append(calls, c)
	}
	s.mu.Lock()
	if b.cutShort = !s.delivers() || in.epoch != s.epoch(); !b.cutShort {
		b.open.Add(len(calls))
		for _, c := range calls {
			s.advance(s.push(s.entities[in.key], c))
		}
	}
	s.unlockAndAnswer()
	_ = b.open.Wait(std.Background()) // every call ends, at the latest with its host
	s.mu.Lock()
	defer s.mu.Unlock()
	return !b.cutShort
}

// takeSend reports whether a stored send is to have its turn now, and then has that turn remove it.
// It takes the mutex itself.
func (t *turn) takeSend() (bool, error) {
	c, d := t.call, t.call.stored
	c.shard.mu.Lock()
	cutShort, held := d.batch.cutShort, d.batch.inbox.failed[senderOf(d.item)]
	c.shard.mu.Unlock()
	switch {
	case cutShort:
		return false, errSkipped
	case held:
		return false, nil
	case d.err != nil:
		return false, d.err
	}
	at, x := c.shard.location(c.key), t.needEffects()
	if d.attempts > 0 {
		if record, err := t.readCurrent(at.in(storage.Inboxes, d.item)); !record.Found { // it has been dropped
			return false, err
		}
		x.writes, x.failing = append(x.writes, storage.Delete(at.stuck(false, d.item))), -1
	}
	x.writes = append(x.writes, storage.Delete(at.in(storage.Inboxes, d.item)))
	return true, nil
}
