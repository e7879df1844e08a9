package jetstore

import (
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"github.com/twmb/murmur3"

	"github.com/vertigo/vertigo/internal/store/storage"
)

// layoutVersion is the layout that this code reads and writes. docs/internals/store-format.md describes it.
const layoutVersion = "1"

const (
	// lowShards have a token of their own, so that the others can be listed without them.
	lowShards = 128
	// buckets divide a partition by a hash, so that a large one can be listed a part at a time.
	buckets = 256
	// markToken ends the subject of a partition's mark.
	markToken = "mark"
)

// layout is the prefix of a store's subjects, with its last dot.
type layout string

func layoutOf(namespace string) layout { return layout("vertigo." + namespace + ".store.") }

// StreamName returns the name of a namespace's stream.
func StreamName(namespace string) string { return "vertigo_store_" + namespace }

func (l layout) all() string      { return string(l) + ">" }
func (l layout) identity() string { return string(l) + "identity" }
func (l layout) barrier() string  { return string(l) + "barrier" }

func (l layout) mark(p storage.Partition) string { return l.partition(p) + markToken }

// table, name and partition return prefixes, with their last dots.
func (l layout) table(t storage.Table) string             { return string(l) + string(rune(t)) + "." }
func (l layout) name(t storage.Table, name string) string { return l.table(t) + token(name) + "." }

func (l layout) partition(p storage.Partition) string {
	group := "l."
	if p.Shard >= lowShards {
		group = "h."
	}
	return l.name(p.Table, p.Name) + group + strconv.Itoa(int(p.Shard)) + "."
}

func (l layout) subject(k storage.Key) string {
	rest := token(k.ID) + "." + token(k.Item)
	return l.partition(k.Partition) + strconv.Itoa(int(murmur3.StringSum32(rest)%buckets)) + "." + rest
}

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
	valid := len(tokens) == 7 && len(tokens[0]) == 1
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
		k := storage.Key{Partition: p, ID: text(tokens[5]), Item: text(tokens[6])}
		if valid && err == nil {
			return k, nil
		}
	}
	return storage.Key{}, fmt.Errorf("the stream has a message on %.200q, which is no record's subject", subject)
}
