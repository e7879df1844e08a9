package storagetest

import (
	"slices"
	"testing"
	"time"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/testing/testutil"
)

const (
	// rounding is how much a store that counts whole seconds may add to a TTL, or take from what is left.
	rounding = time.Second
	century  = 100 * 365 * 24 * time.Hour
)

func expiring(w storage.Write, ttl time.Duration) storage.Write {
	w.TTL = ttl
	return w
}

// sweep sweeps until there is no more for now.
func (s *subject) sweep() time.Duration {
	s.t.Helper()
	for range 1000 {
		next, err := s.Sweep(ctx)
		testutil.OK(s.t, err)
		if next != 0 {
			return next
		}
	}
	s.t.Fatalf("Sweep always has more to remove")
	return 0
}

// awaitExpiry returns once only so many keys are left. It has to poll: a server that removes records by itself
// does not say when.
func (s *subject) awaitExpiry(left int) {
	s.t.Helper()
	for began := time.Now(); time.Since(began) < testutil.Patience; time.Sleep(100 * time.Millisecond) {
		s.sweep()
		keys, err := s.Keys(ctx, storage.Range{Partition: home})
		testutil.OK(s.t, err)
		if len(keys) <= left {
			return
		}
	}
	s.t.Fatalf("expired records are still there after %v", testutil.Patience)
}

// hasTTL checks what is left of a TTL that began after since.
func (s *subject) hasTTL(id string, ttl, atLeastGone time.Duration, since time.Time) {
	s.t.Helper()
	if left := s.get(key(id)).TTL; left > ttl-atLeastGone+rounding || left < ttl-time.Since(since)-rounding {
		s.t.Errorf("%s has %v left of %v, after %v", id, left, ttl, time.Since(since))
	}
}

func testTTL(t *testing.T, s *subject) {
	const short = 2 * time.Second
	began := time.Now()
	s.commit(expiring(put("overwritten", ""), short), expiring(put("extended", ""), short), expiring(put("remade", ""), short),
		expiring(put("shortened", ""), time.Hour), expiring(put("century", ""), century), put("lasting", ""))
	s.commit(put("overwritten", "new"), expiring(put("extended", "new"), time.Hour), storage.Delete(key("remade")))
	s.commit(put("remade", "new"))
	s.conflicts(expiring(put("lasting", ""), short), put("century", "").If(0))
	shortBegan := time.Now()
	version := s.commit(expiring(put("short", ""), short), expiring(put("shortened", ""), short), expiring(put("instant", ""), 1))
	s.reopen()

	time.Sleep(short / 2)
	if record := s.get(key("instant")); record.Found && record.TTL < 1 {
		t.Errorf("an expired record has a TTL of %v", record.TTL)
	}
	if next := s.sweep(); next > short+rounding {
		t.Errorf("the next sweep is in %v", next)
	}
	if record := s.get(key("short")); !record.Found && time.Since(shortBegan) < short {
		t.Errorf("a record has gone before its time")
	}

	s.awaitExpiry(5)
	testutil.Equal(t, time.Since(shortBegan) >= short, true)
	s.lists(storage.Range{Partition: home}, []storage.Key{key("overwritten"), key("extended"), key("remade"), key("century"), key("lasting")})
	for _, id := range []string{"overwritten", "remade", "lasting"} {
		testutil.Equal(t, s.get(key(id)).TTL, 0)
	}
	s.hasTTL("extended", time.Hour, short, began)
	s.hasTTL("century", century, short, began)
	if next := s.sweep(); next > time.Hour+rounding || next > 0 && next < time.Hour-time.Since(began)-rounding {
		t.Errorf("the next sweep is in %v, and not in about an hour", next)
	}

	s.lacks(key("short"))
	s.conflicts(put("short", "").If(version))
	testutil.Equal(t, s.commit(put("short", "again").If(s.get(key("short")).Version)) != version, true)
	s.commit(storage.Delete(key("extended")), put("century", ""))
	testutil.Equal(t, s.sweep() < 0, true)
}

func testManyExpire(t *testing.T, s *subject) {
	for keys := range slices.Chunk(numbered(2500), s.most(500)) {
		var writes []storage.Write
		for _, k := range keys {
			writes = append(writes, expiring(storage.Put(k, nil), time.Second))
		}
		s.commit(writes...)
	}
	time.Sleep(time.Second + rounding)
	swept, err := s.Sweep(ctx)
	testutil.OK(t, err)
	if swept >= 0 { // it is not left to the server, so these sweeps must be enough
		testutil.Equal(t, s.sweep() < 0, true)
		s.lists(storage.Range{Partition: home}, nil)
	}
	s.awaitExpiry(0)
}
