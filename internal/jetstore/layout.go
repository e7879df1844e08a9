package jetstore

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/vertigo/vertigo/internal/storage"
)

// layoutVersion is the layout that this code reads and writes. docs/store-format.md describes it.
const layoutVersion = "1"

const (
	headerLayout   = "Vertigo-Layout"
	headerDeleted  = "Vertigo-Deleted"
	headerExactTTL = "Vertigo-TTL"
	headerTTL      = "Nats-TTL"
)

const (
	// lowShards have a token of their own, so that the others can be listed without them.
	lowShards = 128
	// tombstoneTTL is the least that the server allows.
	tombstoneTTL = time.Second
	// longestTTL keeps the time of expiry within the server's 64 bits of nanoseconds.
	longestTTL = 150 * 365 * 24 * time.Hour
	// expiring marks the version of a record with a TTL. The rest of a version is its message's sequence.
	expiring = 1 << 63
)

// layout is the prefix of a store's subjects, with its last dot.
type layout string

func layoutOf(namespace string) layout { return layout("vertigo." + namespace + ".store.") }

// StreamName returns the name of a namespace's stream.
func StreamName(namespace string) string { return "vertigo_store_" + namespace }

func (l layout) all() string      { return string(l) + ">" }
func (l layout) identity() string { return string(l) + "identity" }
func (l layout) barrier() string  { return string(l) + "barrier" }

// These return prefixes, with their last dots.
func (l layout) table(t storage.Table) string             { return string(l) + string(rune(t)) + "." }
func (l layout) name(t storage.Table, name string) string { return l.table(t) + token(name) + "." }
func (l layout) id(p storage.Partition, id string) string { return l.partition(p) + token(id) + "." }

func (l layout) partition(p storage.Partition) string {
	group := "l."
	if p.Shard >= lowShards {
		group = "h."
	}
	return l.name(p.Table, p.Name) + group + strconv.Itoa(int(p.Shard)) + "."
}

func (l layout) subject(k storage.Key) string { return l.id(k.Partition, k.ID) + token(k.Item) }

// emptyToken is too short to be base64.
const emptyToken = "_"

func token(s string) string {
	if s == "" {
		return emptyToken
	}
	return base64.RawURLEncoding.EncodeToString([]byte(s))
}

// key is the inverse of subject.
func (l layout) key(subject string) (storage.Key, error) {
	tokens := strings.Split(strings.TrimPrefix(subject, string(l)), ".")
	valid := len(tokens) == 6 && len(tokens[0]) == 1
	text := func(token string) string {
		if token == emptyToken {
			return ""
		}
		data, err := base64.RawURLEncoding.DecodeString(token)
		valid = valid && err == nil
		return string(data)
	}
	if valid {
		shard, err := strconv.ParseUint(tokens[3], 10, 16)
		p := storage.Partition{Table: storage.Table(tokens[0][0]), Name: text(tokens[1]), Shard: uint16(shard)}
		if k := (storage.Key{Partition: p, ID: text(tokens[4]), Item: text(tokens[5])}); valid && err == nil {
			return k, nil
		}
	}
	return storage.Key{}, fmt.Errorf("the stream has a message on %.200q, which is no record's subject", subject)
}

// message returns a write without its condition.
func (l layout) message(w *storage.Write) *nats.Msg {
	msg := &nats.Msg{Subject: l.subject(w.Key), Header: nats.Header{}}
	if w.Delete {
		msg.Header.Set(headerDeleted, "1")
		msg.Header.Set(headerTTL, seconds(tombstoneTTL))
		return msg
	}
	if msg.Data = w.Value; w.TTL != 0 {
		ttl := min(max(w.TTL, 1), longestTTL)
		msg.Header.Set(headerExactTTL, strconv.FormatInt(int64(ttl), 10))
		msg.Header.Set(headerTTL, seconds(roundUp(ttl)))
	}
	return msg
}

func roundUp(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }
func seconds(d time.Duration) string        { return strconv.FormatInt(int64(d/time.Second), 10) }

// entry is a subject's last message. The zero value stands for none.
type entry struct {
	storage.Record // which is zero for a tombstone, and for a record that has expired
	sequence       uint64
}

// entryOf decodes the answer to a direct get. Each replica removes an expired message a little late and by its
// own timer, so the time decides here whether a record is still there.
func entryOf(msg *nats.Msg, now time.Time) (e entry, err error) {
	if e.sequence, err = strconv.ParseUint(msg.Header.Get("Nats-Sequence"), 10, 63); err != nil || msg.Header.Get(headerDeleted) != "" {
		return e, err
	}
	record := storage.Record{Found: true, Value: msg.Data, Version: e.sequence}
	if text := msg.Header.Get(headerExactTTL); text != "" {
		nanoseconds, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return e, err
		}
		written, err := time.Parse(time.RFC3339Nano, msg.Header.Get("Nats-Time-Stamp"))
		ttl, age := time.Duration(nanoseconds), max(now.Sub(written), 0)
		if err != nil || age >= roundUp(ttl) {
			return e, err
		}
		record.TTL, record.Version = max(ttl-age, 1), e.sequence|expiring
	}
	e.Record = record
	return e, nil
}
