package jetstore

import (
	"cmp"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
)

const (
	headerLayout   = "Vertigo-Layout"
	headerDeleted  = "Vertigo-Deleted"
	headerExactTTL = "Vertigo-TTL"
	headerVersion  = "Vertigo-Version"
	headerWritten  = "Vertigo-Written"
	headerTTL      = "Nats-TTL"
)

const (
	// tombstoneTTL is the least that the server allows.
	tombstoneTTL = time.Second
	// longestTTL keeps the time of expiry within the server's 64 bits of nanoseconds.
	longestTTL = 150 * 365 * 24 * time.Hour
	// expiring marks the version of a record with a TTL. The rest of a version is its message's sequence.
	expiring = 1 << 63
)

// replacement returns a message that removes the earlier ones on its subject. A limit of one message a subject would
// do that too, but the server does not record such removals: after a kill, the messages come back.
func replacement(subject string) *nats.Msg {
	return &nats.Msg{Subject: subject, Header: nats.Header{jetstream.MsgRollup: {jetstream.MsgRollupSubject}}}
}

// message returns a write without its condition. It shares the value.
func (l layout) message(w *storage.Write) *nats.Msg {
	msg := replacement(l.subject(w.Key))
	if w.Delete {
		msg.Header.Set(headerDeleted, "1")
		return msg
	}
	msg.Data = w.Value
	if w.TTL != 0 {
		ttl := min(max(w.TTL, 1), longestTTL)
		msg.Header.Set(headerExactTTL, strconv.FormatInt(int64(ttl), 10))
		if !needsExpiry(w) {
			setTTL(msg, ttl)
		}
	}
	return msg
}

// needsExpiry reports whether a write is left for the expirer. Receipts are many and need not be: they all have the
// same TTL, so none outlives the one that has replaced it.
func needsExpiry(w *storage.Write) bool {
	return w.Delete || w.TTL != 0 && w.Key.Table != storage.Receipts
}

func setTTL(msg *nats.Msg, ttl time.Duration) {
	msg.Header.Set(headerTTL, strconv.FormatInt(int64(roundUp(ttl)/time.Second), 10))
}

func expect(msg *nats.Msg, sequence uint64) {
	msg.Header.Set(jetstream.ExpectedLastSubjSeqHeader, strconv.FormatUint(sequence, 10))
}

func roundUp(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

// entry is a subject's last message. The zero value stands for none.
type entry struct {
	storage.Record // which is zero for a tombstone, and for a record that has expired
	sequence       uint64

	// The fields below are set for a tombstone, and for a record with a TTL.
	needsExpiry bool // the server would keep the message for ever
	written     time.Time
	ttl         time.Duration
}

// entryOf decodes the answer to a direct get. Each replica removes an expired message a little late and by its
// own timer, so the time decides here whether a record is still there.
func entryOf(msg *nats.Msg, now time.Time) (e entry, err error) {
	header := msg.Header
	if e.sequence, err = strconv.ParseUint(header.Get("Nats-Sequence"), 10, 63); err != nil {
		return e, err
	}
	deleted, ttl := header.Get(headerDeleted) != "", header.Get(headerExactTTL)
	if !deleted && ttl == "" {
		e.Record = storage.Record{Found: true, Value: msg.Data, Version: e.sequence}
		return e, nil
	}
	e.needsExpiry = header.Get(headerTTL) == ""
	written := cmp.Or(header.Get(headerWritten), header.Get("Nats-Time-Stamp"))
	if e.written, err = time.Parse(time.RFC3339Nano, written); err != nil || deleted {
		return e, err
	}
	nanoseconds, badTTL := strconv.ParseInt(ttl, 10, 64)
	version, badVersion := strconv.ParseUint(cmp.Or(header.Get(headerVersion), header.Get("Nats-Sequence")), 10, 63)
	e.ttl = time.Duration(nanoseconds)
	if age := max(now.Sub(e.written), 0); age < roundUp(e.ttl) {
		e.Record = storage.Record{Found: true, Value: msg.Data, Version: version | expiring, TTL: max(e.ttl-age, 1)}
	}
	return e, errors.Join(badTTL, badVersion)
}

// expiringCopy returns a message that reads the same as the entry, replaces no other, and is removed by the server.
func (e entry) expiringCopy(subject string, now time.Time) *nats.Msg {
	msg := replacement(subject)
	expect(msg, e.sequence)
	if !e.Found {
		msg.Header.Set(headerDeleted, "1")
		setTTL(msg, tombstoneTTL)
		return msg
	}
	msg.Data = e.Value
	msg.Header.Set(headerExactTTL, strconv.FormatInt(int64(e.ttl), 10))
	msg.Header.Set(headerVersion, strconv.FormatUint(e.Version&^expiring, 10))
	msg.Header.Set(headerWritten, e.written.UTC().Format(time.RFC3339Nano))
	setTTL(msg, max(roundUp(e.ttl)-now.Sub(e.written), 1))
	return msg
}
