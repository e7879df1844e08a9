package actor

import (
	std "context"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"
	"github.com/asynkron/protoactor-go/eventstream"
	"github.com/twmb/murmur3"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/stopping"
)

// engine is a runtime's place in an actor system.
type engine struct {
	rt     *core.Runtime
	system *protoactor.ActorSystem
	owned  bool                    // the system is not the caller's
	parent *protoactor.RootContext // its guardian supervises every instance
	prefix string                  // of this runtime's PIDs, since runtimes may share a system
	living atomic.Int64
	events *eventstream.Subscription

	// All instances share one Props, which an actor keeps for life, so they are spawned one at a time.
	props    *protoactor.Props
	mu       sync.Mutex
	spawning *instanceActor
	names    uint64
}

var (
	engineService = core.NewService(newEngine)
	enginesMade   atomic.Uint64
)

func newEngine(rt *core.Runtime) *engine {
	e := &engine{rt: rt, prefix: "vertigo-" + strconv.FormatUint(enginesMade.Add(1), 10) + "/"}
	if e.system, _ = rt.Extensions[systemKey{}].(*protoactor.ActorSystem); e.system == nil {
		e.system, e.owned = newSystem(rt.Logger), true
	}
	e.parent = protoactor.NewRootContext(e.system, nil).WithGuardian(guardian{})
	e.events = e.system.EventStream.Subscribe(e.onEvent)
	e.props = protoactor.PropsFromProducer(func() protoactor.Actor { return &actorAdapter{} },
		protoactor.WithMailbox(func() protoactor.Mailbox { return (*mailboxAdapter)(e.spawning) }),
		protoactor.WithDispatcher(dispatcherAdapter{rt}))
	rt.Own(e)
	return e
}

func (e *engine) spawn(i *instanceActor) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spawning = i
	_, err := e.parent.SpawnNamed(e.props, e.nextName(e.living.Add(1)))
	e.spawning = nil
	if err != nil {
		panic(err) // only a name in use fails, and each is new
	}
}

func newSystem(logger *slog.Logger) *protoactor.ActorSystem {
	return protoactor.NewActorSystem(
		protoactor.WithLoggerFactory(func(*protoactor.ActorSystem) *slog.Logger {
			return slog.New(warningsOnly{logger.Handler()})
		}),
		// The throttle of its dead-letter log keeps a goroutine for this long.
		protoactor.WithDeadLetterThrottleInterval(time.Millisecond),
	)
}

// nextName returns a name that was never used. protoactor's registry spreads names over 1,024 buckets by
// their hash and never frees what a bucket has taken, so names are kept to as few as the population needs.
// Otherwise a program that deploys and undeploys would grow by megabytes before it levelled off.
func (e *engine) nextName(living int64) string {
	name := append(make([]byte, 0, 64), e.prefix...)
	for {
		e.names++
		if name := strconv.AppendUint(name, e.names, 36); int64(murmur3.Sum32(name)%1024) < 16+living/8 {
			return string(name)
		}
	}
}

// onEvent counts what is sent to the PID of an instance that has ended.
func (e *engine) onEvent(event any) {
	letter, ok := event.(*protoactor.DeadLetterEvent)
	if !ok || letter.PID == nil || !strings.HasPrefix(letter.PID.Id, e.prefix) {
		return
	}
	switch letter.Message.(type) {
	case protoactor.SystemMessage, protoactor.MailboxMessage, *protoactor.PoisonPill:
	default:
		e.rt.DeadLetters.Add(core.DeadLetter{Address: letter.PID.Id, Body: letter.Message, Reason: errEnded})
	}
}

func (e *engine) OnPhase(phase core.Phase, _ *stopping.Request) {
	if phase != core.Release {
		return
	}
	e.system.EventStream.Unsubscribe(e.events)
	if e.owned && !e.system.IsStopped() {
		e.system.Shutdown()
	}
}

// guardian carries out the verdict on a crash through protoactor's supervision.
// It has no state, because a system keeps each strategy that it has seen for good.
type guardian struct{}

func (guardian) HandleFailure(_ *protoactor.ActorSystem, supervisor protoactor.Supervisor, child *protoactor.PID,
	_ *protoactor.RestartStatistics, reason, _ any,
) {
	c, ours := reason.(*crash)
	switch {
	case !ours: // a stock child of the instance escalated it
		supervisor.ResumeChildren(child)
	case c.restarts:
		supervisor.RestartChildren(child)
	default:
		supervisor.StopChildren(child)
	}
}

// warningsOnly drops protoactor's running commentary.
type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx std.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}
