package entity

import (
	"cmp"
	std "context"
	"errors"
	"iter"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/backoff"
	"github.com/vertigo/vertigo/internal/codec"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/peers"
	"github.com/vertigo/vertigo/proto/wirev1"
)

var errVolatile = errors.New("a volatile kind commits nothing, so it has no Get, Watch, index or feed; read it with a View")

// rereads are the pauses before a read is asked again.
var rereads = backoff.Policy{First: time.Millisecond, Longest: 500 * time.Millisecond}

// Get returns the entity's last committed state, which includes every request that has returned. It waits for no turn
// or send, and stores nothing. found is false if the entity has no state, because no turn has changed it or one has
// deleted it. The kind must be durable, and have a host, whose [Schema] and interceptors apply.
func (k Kind[S]) Get(ctx std.Context, key string) (state S, found bool, err error) {
	to := readTarget(k.id, getMethod)
	reply, err := beginRead(ctx, to, key, nil).finish(ctx)
	if err != nil {
		return state, false, err
	}
	return decodeState[S](to, reply)
}

// Watch yields the entity's state as [Kind.Get] gives it, and then again after each change, until ctx ends. One that has
// no state is the zero value. A reader that is slow skips to the latest state; for every change, use a [Feed].
//
// Once it has yielded a state it outlasts moves, the death of nodes, outages of NATS or the store, and times with no host. An
// error, such as that of ctx or of an interceptor, is the last that it yields. In a task it suspends only that task.
func (k Kind[S]) Watch(ctx std.Context, key string) iter.Seq2[S, error] {
	return func(yield func(S, error) bool) {
		w := watch{to: readTarget(k.id, watchMethod), key: key}
		for {
			var state S
			err := w.next(ctx)
			if err == nil {
				state, _, err = decodeState[S](w.to, w.seen.reply)
			}
			if !yield(state, err) || err != nil {
				return
			}
		}
	}
}

func decodeState[S any](to *target, reply *wirev1.StateReply) (state S, found bool, err error) {
	if reply.GetEncoding() == 0 {
		return state, false, nil
	}
	state, err = unpackReply(codec.For[S](), &value{data: reply.GetData(), encoding: codec.Encoding(reply.GetEncoding())})
	return state, err == nil, to.fail(true, err)
}

func readTarget(kind kindID, method string) *target {
	to := newTarget(kind, method)
	if kind.volatile {
		to.err = cmp.Or(to.err, errVolatile)
	}
	return to
}

// read is a call of opRead, as its caller sees it.
type read struct {
	call *call
	err  error // why it could not be made
}

// beginRead does not wait. seen is the digest of the state that a watcher has, or nil. The caller calls await or finish.
func beginRead(ctx std.Context, to *target, key string, seen []byte) read {
	c := &call{op: opRead, body: value{data: seen, encoding: codec.Protobuf}}
	return read{c, c.start(ctx, to, key)}
}

// await returns nil and no error if a watcher is to ask again.
func (r read) await(ctx std.Context) (*wirev1.StateReply, error) {
	if r.err != nil {
		executor.ConsumeBudget()
		return nil, r.err
	}
	c := r.call
	c.await(ctx)
	if c.err != nil || c.reply.encoding == 0 {
		return nil, c.err
	}
	reply := new(wirev1.StateReply)
	if err := proto.Unmarshal(c.reply.data, reply); err != nil {
		return nil, c.to.fail(true, err)
	}
	return reply, nil
}

// finish is await for a read that has seen nothing. One whose host, node or store was lost is asked again, until its deadline.
func (r read) finish(ctx std.Context) (*wirev1.StateReply, error) {
	first := r.call
	for failures := 1; ; failures++ {
		reply, err := r.await(ctx)
		if r.err != nil || !isLost(err) || first.from.Runtime().Now() >= first.race.Deadline {
			return reply, err
		}
		if core.Sleep(ctx, rereads.Pause(failures)) != nil {
			return nil, err
		}
		r = beginRead(ctx, first.to, first.key, nil)
	}
}

// watch is one loop over Watch. Each of its reads waits at the key's host until the state differs from the last, and
// times out as any request does. So a call or an answer that is lost between nodes only delays it.
type watch struct {
	to     *target
	key    string
	groups *watchGroups
	seen   seenState
}

// next waits until seen is another state.
func (w *watch) next(ctx std.Context) (err error) {
	if w.seen.reply == nil {
		err = w.readFirst(ctx)
	} else {
		err = w.awaitChange(ctx)
	}
	if err != nil && ctx != nil && ctx.Err() != nil {
		return w.to.fail(false, ctx.Err())
	}
	return err
}

func (w *watch) readFirst(ctx std.Context) error {
	r := beginRead(ctx, w.to, w.key, nil)
	reply, err := r.finish(ctx)
	if err == nil {
		w.groups = &registries.Of(r.call.from.Runtime()).watchGroups
		w.seen = w.groups.note(reply)
	}
	return err
}

func (w *watch) awaitChange(ctx std.Context) error {
	digest := w.seen.reply.GetDigest()
	var refused error // by this node, because the caller or the runtime has ended
	read := func(ctx std.Context) (*wirev1.StateReply, error) {
		r := beginRead(ctx, w.to, w.key, digest)
		refused = r.err
		return r.await(ctx)
	}
	for failures := 1; ; failures++ {
		next, err := w.groups.await(ctx, watchName{w.to.kind.name, w.key, string(digest)}, w.seen.at, read)
		switch {
		case next.reply != nil:
			w.seen = next
			return nil
		case err == nil || refused == nil && errors.Is(err, eventbus.ErrTimeout):
			failures = 1
		case refused != nil || !isLost(err) && !errors.Is(err, eventbus.ErrNoHandlers) && !errors.Is(err, eventbus.ErrFull):
			return err
		}
		if err = core.Sleep(ctx, rereads.Pause(failures)); err != nil {
			return w.to.fail(false, err)
		}
	}
}

// isLost reports whether a read has failed because its host, its store or the link to its node is gone.
func isLost(err error) bool {
	return errors.Is(err, eventbus.ErrGone) || errors.Is(err, peers.ErrUnreachable) || errors.Is(err, peers.ErrDisconnected)
}
