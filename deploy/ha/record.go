package ha

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/proto/wirev1"
)

// store is one group's keys in the namespace's bucket. A deposed leader may still answer a read, so no lease
// is taken on the strength of one but by a compare-and-set.
type store struct {
	conn   *nats.Conn
	kv     jetstream.KeyValue
	stream jetstream.Stream // the polling goroutine owns it
	prefix string
}

// record is a failover record at one revision.
type record struct {
	*wirev1.FailoverRecord
	key      string
	revision uint64
}

func token(name string) string { return base64.RawURLEncoding.EncodeToString([]byte(name)) }

func (s *store) recordKey(name string) string { return s.prefix + "d." + token(name) }
func (s *store) memberKey(node string) string { return s.prefix + "m." + node }
func (s *store) subject(key string) string    { return "$KV." + s.kv.Bucket() + "." + key }

// keys lists the records or the members, with those that were deleted.
func (s *store) keys(ctx context.Context) (records, members []string, err error) {
	info, err := s.stream.Info(ctx, jetstream.WithSubjectFilter(s.subject(s.prefix+">")))
	if err != nil {
		return nil, nil, err
	}
	for subject := range info.State.Subjects {
		if key := strings.TrimPrefix(subject, s.subject("")); strings.HasPrefix(key, s.prefix+"d.") {
			records = append(records, key)
		} else {
			members = append(members, key)
		}
	}
	return records, members, nil
}

// read asks the stream's leader. KeyValue.Get asks any replica, which may not yet have the caller's own write.
// With ErrNotDeployed comes the revision of the key's delete marker, or zero.
func (s *store) read(ctx context.Context, key string) (record, error) {
	r := record{FailoverRecord: &wirev1.FailoverRecord{}, key: key}
	msg, err := s.conn.RequestWithContext(ctx, "$JS.API.STREAM.MSG.GET.KV_"+s.kv.Bucket(), []byte(`{"last_by_subj":"`+s.subject(key)+`"}`))
	var answer struct {
		Error   *jetstream.APIError
		Message struct {
			Seq        uint64
			Hdrs, Data []byte
		}
	}
	if err == nil {
		err = json.Unmarshal(msg.Data, &answer)
	}
	switch r.revision = answer.Message.Seq; {
	case err != nil:
		return r, err
	case answer.Error != nil && answer.Error.ErrorCode != jetstream.JSErrCodeMessageNotFound:
		return r, answer.Error
	case answer.Error != nil || bytes.Contains(answer.Message.Hdrs, []byte("KV-Operation:")):
		return r, ErrNotDeployed
	}
	return r, proto.Unmarshal(answer.Message.Data, r.FailoverRecord)
}

// write stores a changed copy of r unless somebody has changed it first.
func (s *store) write(ctx context.Context, r record, change func(*wirev1.FailoverRecord)) (record, error) {
	next := record{proto.CloneOf(r.FailoverRecord), r.key, 0}
	change(next.FailoverRecord)
	data, err := proto.Marshal(next.FailoverRecord)
	if err == nil {
		next.revision, err = s.kv.Update(ctx, r.key, data, r.revision)
	}
	return next, err
}

func (s *store) erase(ctx context.Context, r record) error {
	return s.kv.Delete(ctx, r.key, jetstream.LastRevision(r.revision))
}

// sweep removes a delete marker, which every poll would otherwise read for ever. A later write stays.
func (s *store) sweep(ctx context.Context, marker record) error {
	return s.stream.Purge(ctx, jetstream.WithPurgeSubject(s.subject(marker.key)), jetstream.WithPurgeSequence(marker.revision+1))
}

func describe(name string, o instance.Options) *wirev1.Deployment {
	maxRestarts, within := o.Policy.Limit()
	return &wirev1.Deployment{
		Name: []byte(name), Instances: uint32(o.Instances), Kind: wirev1.Deployment_Kind(o.Kind),
		LoopGroup: []byte(o.LoopGroup), Pool: []byte(o.Pool), PoolSize: uint64(max(0, o.PoolSize)), Config: o.Config,
		TaskLimitNanos: int64(o.Limits.Task), Serial: o.Serial, DrainWaitNanos: int64(o.Limits.DrainWait),
		Supervision: &wirev1.Supervision{
			Directive:   wirev1.Supervision_Directive(o.Policy.Directive()),
			MaxRestarts: uint64(maxRestarts), WithinNanos: int64(within),
		},
	}
}

func optionsOf(d *wirev1.Deployment) []deploy.Option {
	s := d.GetSupervision()
	opts := []deploy.Option{deploy.Instances(int(d.GetInstances())), deploy.Supervise(map[wirev1.Supervision_Directive]actor.Policy{
		wirev1.Supervision_DIRECTIVE_RESTART:  actor.Restart(int(s.GetMaxRestarts()), time.Duration(s.GetWithinNanos())),
		wirev1.Supervision_DIRECTIVE_STOP:     actor.Stop(),
		wirev1.Supervision_DIRECTIVE_ESCALATE: actor.Escalate(),
	}[s.GetDirective()])}
	with := func(given bool, opt deploy.Option) {
		if given {
			opts = append(opts, opt)
		}
	}
	with(d.GetKind() == wirev1.Deployment_KIND_WORKER, deploy.Worker())
	with(d.GetKind() == wirev1.Deployment_KIND_MULTI_THREADED_WORKER, deploy.MultiThreadedWorker())
	with(len(d.GetLoopGroup()) > 0, deploy.LoopGroup(string(d.GetLoopGroup())))
	with(len(d.GetPool()) > 0, deploy.Pool(string(d.GetPool()), int(d.GetPoolSize())))
	with(len(d.GetConfig()) > 0, deploy.Config(json.RawMessage(d.GetConfig())))
	with(d.GetTaskLimitNanos() > 0, deploy.TaskLimit(time.Duration(d.GetTaskLimitNanos())))
	with(d.GetSerial(), deploy.Serial())
	with(d.GetDrainWaitNanos() > 0, deploy.DrainWait(time.Duration(d.GetDrainWaitNanos())))
	return opts
}
