package entity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/reply"
	"github.com/vertigo/vertigo/internal/store/records"
	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/timer"
	"github.com/vertigo/vertigo/proto/storev1"
)

// A read takes no turn, and leaves its entity alone: it gets the state from the store, once this node has caught up
// with that. So it sees only what is committed, and all that was before it came, even if this node has lost the key.
//
// It stores nothing, so no stop or move waits for it.
//
// A watcher that has the state already joins the shard's watchers, and is read for again after the key's next commit.
// Only that depends on having the key.

// digestLife is how long, at least, the digest of a state outlasts its watchers, which ask again after each timeout.
const digestLife = time.Minute

// readings is a shard's keys that are being read or watched. The shard's mutex guards it.
type readings struct {
	byKey    map[string]*reading
	timer    timer.Entry
	sweeping bool // the timer is set
}

// reading is one such key. One goroutine at a time reads for all the calls that came before it began. It leaves only
// when it finds none waiting, under the mutex, so none is left behind.
type reading struct {
	key     string
	waiting []*call
	running bool
	// digest is that of the committed state, or empty if that may have changed since the last read began.
	digest  string
	changed bool
	used    bool // since the last sweep
}

func (c *call) isWatch() bool { return c.op == opRead && c.to.method == watchMethod }

// The caller of each of the shard's methods below holds its mutex, unless that says otherwise.

// acceptRead is enqueue for a read.
func (s *shard) acceptRead(c *call) error {
	r := s.readings.byKey[c.key]
	if r != nil && s.keepIfUnchanged(r, c, r.digest) {
		return nil
	}
	if s.host.reads.Load() >= maxHostCalls {
		return fmt.Errorf("%w: the host has %d reads under way", eventbus.ErrFull, maxHostCalls)
	}
	s.queueRead(c)
	return nil
}

// keepIfUnchanged makes c a watcher if it has that digest, and this node will hear of the next commit.
func (s *shard) keepIfUnchanged(r *reading, c *call, digest string) (kept bool) {
	if digest == "" || digest != string(c.body.data) || s.state() != owned || c.race.Has(reply.Ended) {
		return false
	}
	r.used = true
	s.addWatcher(c)
	return true
}

// queueRead needs the shard to have a host.
func (s *shard) queueRead(c *call) {
	r := s.readings.byKey[c.key]
	if r == nil {
		if s.readings.byKey == nil {
			s.readings.byKey = map[string]*reading{}
		}
		r = &reading{key: strings.Clone(c.key)}
		s.readings.byKey[r.key] = r
	}
	c.host = s.host
	c.host.reads.Add(1)
	r.waiting = append(r.waiting, c)
	if !r.running {
		r.running = true
		s.kind.registry.start(func() { s.runReads(r) })
	}
}

// noteChanged follows each commit, or failure of one, that may have changed the key's state.
func (s *shard) noteChanged(key string) {
	r := s.readings.byKey[key]
	if r == nil {
		return
	}
	r.digest = ""
	r.changed = true
	if s.host == nil {
		s.answerWatchers(key, nil)
	}
	for c := range s.watchersOf(key) {
		if c.op == opRead {
			s.removeWatcher(c)
			s.queueRead(c)
		}
	}
}

// forgetDigests is for a shard whose keys another node may soon change.
func (s *shard) forgetDigests() {
	for _, r := range s.readings.byKey {
		r.digest = ""
		r.changed = true
	}
}

// runReads takes the mutex as it needs to.
func (s *shard) runReads(r *reading) {
	for calls := s.takeReads(r); calls != nil; calls = s.takeReads(r) {
		s.readFor(r, calls)
	}
}

// takeReads takes the mutex. It returns nil, and marks the key's goroutine as gone, if no call waits.
func (s *shard) takeReads(r *reading) []*call {
	s.mu.Lock()
	defer s.mu.Unlock()
	calls := r.waiting
	r.waiting = nil
	r.changed = s.state() != owned
	r.running = calls != nil
	switch {
	case r.running:
	case r.digest == "":
		s.removeReading(r)
	case !s.readings.sweeping:
		s.sweepLater()
	}
	return calls
}

func (s *shard) removeReading(r *reading) {
	delete(s.readings.byKey, r.key)
	if len(s.readings.byKey) == 0 { // a map never shrinks by itself
		s.readings.byKey = nil
	}
}

// readFor ends the calls, or keeps them as watchers. The caller holds no lock.
func (s *shard) readFor(r *reading, calls []*call) {
	room := &calls[0].host.loads.reads
	err := room.Wait(s.kind.registry.ctx, unknownSize)
	var found committed
	if err == nil {
		defer room.Give(unknownSize)
		found.state, err = s.readCommitted(r.key)
	}
	if err != nil {
		for _, c := range calls {
			c.endRead(value{}, readFailure(err))
		}
		return
	}
	if slices.ContainsFunc(calls, (*call).isWatch) {
		found.digest = digestOf(found.state)
		calls = s.keepUnchanged(r, calls, found.digest)
	}
	for _, c := range calls {
		c.host.answerRead(c, &found)
	}
}

// readCommitted waits, and so holds no lock.
func (s *shard) readCommitted(key string) (*storev1.State, error) {
	ctx, client := s.kind.registry.ctx, s.kind.client
	if err := client.CatchUp(ctx); err != nil {
		return nil, err
	}
	record, err := client.Get(ctx, s.id.At(key).Entity())
	if err != nil || !record.Found {
		return nil, err
	}
	entity, err := records.DecodeEntity(record.Value)
	return entity.GetState(), err
}

// readFailure marks with ErrGone the failures that are worth another read.
func readFailure(err error) error {
	if errors.Is(err, ErrSchema) || errors.Is(err, storage.ErrDamaged) {
		return err
	}
	return fmt.Errorf("%w: reading the entity: %w", eventbus.ErrGone, err)
}

func digestOf(state *storev1.State) string {
	return shortDigest(strconv.FormatInt(state.GetSchema(), 10), state.GetEncoding().String(), string(state.GetData()))
}

// keepUnchanged takes the mutex, and returns the calls that are to have the state which has been read.
func (s *shard) keepUnchanged(r *reading, calls []*call, digest string) []*call {
	s.mu.Lock()
	defer s.unlockAndAnswer()
	if !r.changed {
		r.digest = digest
		r.used = true
	}
	return slices.DeleteFunc(calls, func(c *call) bool {
		switch {
		case digest != string(c.body.data):
			return false
		case r.changed && s.state() == owned:
			r.waiting = append(r.waiting, c)
			return true
		case !s.keepIfUnchanged(r, c, r.digest):
			s.answers.Push(&c.link, c)
		}
		c.host.reads.Add(-1)
		return true
	})
}

func (s *shard) sweepLater() {
	timers := s.kind.timers
	s.readings.sweeping = timers.Set(&s.readings.timer, s.kind.rt.Now().Add(digestLife), (*readingsTimer)(s))
}

// readingsTimer is a shard as the handler of its readings' timer.
type readingsTimer shard

// OnTimer forgets the keys that nobody watches any more.
func (t *readingsTimer) OnTimer(closed error) {
	s := (*shard)(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.readings.byKey, func(key string, r *reading) bool {
		used := r.used
		r.used = false
		return !used && !r.running && s.watchers.byKey[key] == nil
	})
	s.readings.sweeping = false
	if len(s.readings.byKey) == 0 {
		s.readings.byKey = nil
	} else if closed == nil {
		s.sweepLater()
	}
}
