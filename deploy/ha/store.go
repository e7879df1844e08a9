package ha

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/internal/subjects"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// The kinds of key, after the group's prefix.
const (
	recordKeys = "d."
	memberKeys = "m."
)

// store is one group's keys in the namespace's bucket. A deposed leader may still answer a read, so no lease
// is taken on the strength of a read, but only by a compare-and-set.
type store struct {
	conn   *nats.Conn
	kv     jetstream.KeyValue
	stream jetstream.Stream
	prefix string
}

// entry is a key's latest value. A deleted key has the revision of its delete marker, or zero.
type entry struct {
	key      string
	revision uint64
	value    []byte
	deleted  bool
}

func token(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }

func (s *store) recordKey(name string) string { return s.prefix + recordKeys + token(name) }
func (s *store) memberKey(node string) string { return s.prefix + memberKeys + node }
func (s *store) subject(key string) string    { return subjects.OfKey(s.kv.Bucket(), key) }

// keys lists one kind of key, with those that were deleted, and says as of which revision.
func (s *store) keys(ctx context.Context, kind string) (keys map[string]bool, asOf uint64, err error) {
	listed, asOf, err := subjects.Keys(ctx, s.conn, s.kv.Bucket(), s.prefix+kind)
	if err != nil {
		return nil, 0, err
	}
	keys = make(map[string]bool, len(listed))
	for _, key := range listed {
		keys[key] = true
	}
	return keys, asOf, nil
}

// ask asks the stream's leader. KeyValue.Get asks any replica, which may not yet have the caller's own write.
func (s *store) ask(ctx context.Context, query string) (entry, error) {
	msg, err := s.conn.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET.KV_"+s.kv.Bucket(), []byte(query))
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Subject    string
			Seq        uint64
			Hdrs, Data []byte
		}
	}
	if err == nil {
		err = json.Unmarshal(msg.Data, &answer)
	}
	if err == nil && answer.Error != nil && answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound {
		err = answer.Error
	}
	m := answer.Message
	deleted := m.Seq == 0 || bytes.Contains(m.Hdrs, []byte("KV-Operation:"))
	return entry{strings.TrimPrefix(m.Subject, s.subject("")), m.Seq, m.Data, deleted}, err
}

func (s *store) get(ctx context.Context, key string) (entry, error) {
	e, err := s.ask(ctx, `{"last_by_subj":"`+s.subject(key)+`"}`)
	e.key = key
	return e, err
}

// next returns the group's first entry after a revision, or an entry of revision zero. Unlike a watch it keeps no
// state on a server, and so works again as soon as there is a leader.
func (s *store) next(ctx context.Context, after uint64) (entry, error) {
	return s.ask(ctx, fmt.Sprintf(`{"seq":%d,"next_by_subj":"%s>"}`, after+1, s.subject(s.prefix)))
}

// read returns a record, or with ErrNotDeployed the revision of its delete marker.
func (s *store) read(ctx context.Context, key string) (record, error) {
	e, err := s.get(ctx, key)
	if err != nil {
		return record{key: key}, err
	}
	return e.record()
}

func (e entry) record() (record, error) {
	r := record{&wirev1.FailoverRecord{}, e.key, e.revision}
	if e.deleted {
		return r, ErrNotDeployed
	}
	return r, proto.Unmarshal(e.value, r.FailoverRecord)
}

// write stores a changed copy of r unless somebody has changed it first.
func (s *store) write(ctx context.Context, r record, change edit) (record, error) {
	next := record{proto.CloneOf(r.FailoverRecord), r.key, 0}
	change(next.FailoverRecord)
	data, err := proto.Marshal(next.FailoverRecord)
	if err == nil {
		next.revision, err = s.kv.Update(ctx, r.key, data, r.revision)
	}
	return next, err
}

// erase writes a delete marker over a revision, and returns the marker's. For KeyValue.Delete a revision of
// zero matches anything; here it matches no key.
func (s *store) erase(ctx context.Context, key string, revision uint64) (uint64, error) {
	msg, err := s.conn.RequestMsgWithContext(ctx, &nats.Msg{Subject: s.subject(key), Header: nats.Header{
		"KV-Operation": {"DEL"}, jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(revision, 10)},
	}})
	var ack struct {
		Error *jetstream.APIError
		Seq   uint64
	}
	if err == nil {
		err = json.Unmarshal(msg.Data, &ack)
	}
	switch {
	case err != nil:
		return 0, err
	case ack.Error != nil:
		return 0, ack.Error
	case ack.Seq == 0:
		return 0, errors.New("the deletion was not acknowledged")
	}
	return ack.Seq, nil
}

// sweep removes a key up to a revision, and leaves no marker. A later write stays.
func (s *store) sweep(ctx context.Context, key string, revision uint64) error {
	return s.stream.Purge(ctx, jetstream.WithPurgeSubject(s.subject(key)), jetstream.WithPurgeSequence(revision+1))
}
