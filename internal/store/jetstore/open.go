package jetstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/vertigo/vertigo/internal/store/storage"
	"github.com/vertigo/vertigo/internal/subjects"
)

// The first release of nats-server with atomic batches.
const neededMajor, neededMinor = 2, 12

// defaultBatchLimit is assumed for a server which does not tell its limit.
const defaultBatchLimit = 1000

// ErrUnfit means that only an operator can make the server or the stream fit for a store.
var ErrUnfit = errors.New("it cannot be used as a store")

// CheckServer refuses a server that is too old. It accepts an empty version, as that of a connection that is down.
func CheckServer(version string) error {
	var major, minor int
	_, _ = fmt.Sscanf(version, "%d.%d", &major, &minor) // what it cannot read counts as old
	if version != "" && (major < neededMajor || major == neededMajor && minor < neededMinor) {
		return fmt.Errorf("%w: that needs nats-server %d.%d or later, and this is %s: upgrade it, or give vertigo.New "+
			"the option WithStore, with a store from postgres.Open", ErrUnfit, neededMajor, neededMinor, version)
	}
	return nil
}

// StreamConfig returns the settings with which to create a namespace's stream.
func StreamConfig(namespace string, replicas int) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name: StreamName(namespace), Subjects: []string{layoutOf(namespace).all()}, Replicas: replicas,
		Storage: jetstream.FileStorage, Discard: jetstream.DiscardNew,
		AllowAtomicPublish: true, AllowMsgTTL: true, AllowDirect: true, AllowRollup: true, DenyDelete: true,
	}
}

func checkStream(c *jetstream.StreamConfig, l layout) error {
	var fault string
	switch {
	case c.MaxAge != 0:
		fault = fmt.Sprintf("its max_age is %v, and must be unlimited", c.MaxAge)
	case c.Storage != jetstream.FileStorage:
		fault = "its storage is memory, and must be file"
	case c.PersistMode == jetstream.AsyncPersistMode:
		fault = "its persist_mode is async, and must be the default"
	case c.Retention != jetstream.LimitsPolicy:
		fault = fmt.Sprintf("its retention is %v, and must be %v", c.Retention, jetstream.LimitsPolicy)
	case c.Discard == jetstream.DiscardOld && (c.MaxMsgs > 0 || c.MaxBytes > 0):
		fault = "it discards old records when it is full, and must refuse new ones"
	case c.MaxMsgsPerSubject > 0 || !c.AllowRollup:
		fault = "each write must replace the last by a rollup: it must have allow_rollup_hdrs, and no max_msgs_per_subject"
	case c.MaxMsgSize > 0 && c.MaxMsgSize < storage.MaxValue+headerRoom:
		fault = fmt.Sprintf("its max_msg_size is %d, and must be 1MB or more", c.MaxMsgSize)
	case !c.AllowAtomicPublish || !c.AllowMsgTTL || !c.AllowDirect || c.SubjectDeleteMarkerTTL != 0:
		fault = fmt.Sprintf("it must have allow_atomic, allow_msg_ttl and allow_direct, which need nats-server %d.%d, "+
			"and no subject_delete_marker_ttl", neededMajor, neededMinor)
	case c.Sealed || c.NoAck || c.AllowMsgCounter || c.SubjectTransform != nil || len(c.Sources) > 0 || !slices.Contains(c.Subjects, l.all()):
		fault = "it is a mirror, is sealed, or otherwise does not take and acknowledge each write to " + l.all()
	default:
		return nil
	}
	return fmt.Errorf("%w: it exists with settings that would lose data: %s", ErrUnfit, fault)
}

// Open returns the store in a namespace's stream, or jetstream.ErrStreamNotFound. It uses each subject that the
// store will, so that a missing permission shows now. Any error but ErrUnfit may pass. The connection stays the caller's.
func Open(ctx context.Context, conn *nats.Conn, namespace string) (storage.Backend, error) {
	if err := CheckServer(conn.ConnectedServerVersion()); err != nil {
		return nil, err
	}
	replies, err := subscribe(conn)
	if err != nil {
		return nil, err
	}
	b := &backend{replies: replies, layout: layoutOf(namespace), stream: StreamName(namespace)}
	b.expirer.init()
	err = b.faults.start(conn, namespace)
	if err == nil {
		err = b.open(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

func (b *backend) open(ctx context.Context) error {
	info, err := b.info(ctx, subjects.Request{Filter: b.identity()}, maxWait)
	if codeOf(err) == jetstream.JSErrCodeStreamNotFound {
		return jetstream.ErrStreamNotFound
	} else if err != nil {
		return err
	}
	if err := checkStream(&info.Config, b.layout); err != nil {
		return err
	}
	b.observe(info.State.LastSeq)
	if info.State.LastSeq == 0 {
		if err := b.writeIdentity(ctx); err != nil {
			return err
		}
	} else if info.Total == 0 {
		return fmt.Errorf("%w: it has been purged, or was never one: restore it, or delete it to begin afresh", ErrUnfit)
	}
	if err := b.readIdentity(ctx); err != nil {
		return err
	}
	return b.findBatchLimit(ctx)
}

// request publishes one message to the stream.
func (b *backend) request(ctx context.Context, msg *nats.Msg) (sequence uint64, _ error) {
	x := b.begin()
	defer x.end()
	msg.Reply = x.reply(labelCommit)
	if err := b.conn.PublishMsg(msg); err != nil {
		return 0, err
	}
	reply, err := x.next(ctx, maxWait)
	if err != nil {
		return 0, err
	}
	return sequenceOf(reply)
}

// writeIdentity makes the stream's first message, unless another node is sooner.
func (b *backend) writeIdentity(ctx context.Context) error {
	_, err := b.request(ctx, &nats.Msg{Subject: b.identity(), Data: []byte(rand.Text()), Header: nats.Header{
		headerLayout: {layoutVersion}, jetstream.ExpectedLastSubjSeqHeader: {"0"},
	}})
	if code := codeOf(err); code == codeWrongLastMessage || code == codeWriteUnderWay {
		return nil
	}
	return err
}

func (b *backend) readIdentity(ctx context.Context) error {
	var identity *nats.Msg
	if err := b.retry(ctx, func(silence time.Duration) error {
		a, err := b.direct(ctx, directRequest{LastFor: []string{b.identity()}}, silence)
		if err != nil {
			return err
		} else if identity = a.identity; identity == nil {
			return errBehind
		}
		return nil
	}); err != nil {
		return err
	}
	if got := identity.Header.Get(headerLayout); got != layoutVersion {
		return fmt.Errorf("%w: it has layout %.20q, and this program reads layout %s: upgrade the program", ErrUnfit, got, layoutVersion)
	}
	b.identityID = string(identity.Data)
	return nil
}

// findBatchLimit sends a message that is past the end of any batch. The server's refusal ends with its limit.
func (b *backend) findBatchLimit(ctx context.Context) error {
	probe := storage.Key{Partition: storage.Partition{Table: storage.Meta}, ID: "probe"}
	_, err := b.request(ctx, &nats.Msg{Subject: b.subject(probe), Header: nats.Header{
		headerBatchID: {rand.Text()}, headerBatchSequence: {strconv.Itoa(math.MaxInt32)},
	}})
	b.batchLimit = defaultBatchLimit
	refusal, _ := errors.AsType[*jetstream.APIError](err)
	switch code := codeOf(err); {
	case code == codeBatchTooLarge:
		if limit, err := strconv.Atoi(refusal.Description[strings.LastIndexByte(refusal.Description, ' ')+1:]); err == nil {
			b.batchLimit = limit
		}
	case code != codeBatchIncomplete && !isFull(err): // a store that is full can still be read
		return err
	}
	return nil
}
