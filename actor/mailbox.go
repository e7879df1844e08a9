package actor

import (
	std "context"
	"errors"
	"sync/atomic"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

// pidCapacity is how many messages to its PID an instance holds.
const pidCapacity = 65_536

var (
	errPIDFull     = errors.New("the instance holds all the messages to its PID that it may")
	errNotReceiver = errors.New("the verticle has no Receive method")
)

// mailbox is protoactor's two ways into the context's task queue.
type mailbox struct {
	system, user executor.Port
	userCount    atomic.Int32
	extras       atomic.Pointer[receiveExtras]

	// Whoever runs the mailbox's slice owns these.
	fromUser bool // the message now being given to the invoker came through the user port
	inSystem bool // a system message is being handled, and may be suspended
	heldBack container.FIFO[any]
}

// receiveExtras is what a verticle does without until its Receive stashes a message or sets a timeout.
type receiveExtras struct {
	stash   stash
	timeout atomic.Pointer[receiveTimeout] // of the latest life that set one
}

func (m *mailbox) needExtras() *receiveExtras {
	if m.extras.Load() == nil {
		m.extras.CompareAndSwap(nil, new(receiveExtras))
	}
	return m.extras.Load()
}

// notice marks a task of the user port that is the instance's own, and not a message that was sent to its PID.
type notice struct{}

// mailboxAdapter is the instance as a protoactor.Mailbox.
type mailboxAdapter instanceActor

func (m *mailboxAdapter) RegisterHandlers(invoker protoactor.MessageInvoker, _ protoactor.Dispatcher) {
	m.actor = invoker.(engineContext)
}

func (m *mailboxAdapter) Start() {}

func (m *mailboxAdapter) UserMessageCount() int { return int(m.userCount.Load()) }

func (m *mailboxAdapter) PostSystemMessage(message any) { m.system.Send(message, nil) }

func (m *mailboxAdapter) PostUserMessage(message any) {
	if batch, ok := protoactor.UnwrapEnvelopeMessage(message).(protoactor.MessageBatch); ok {
		for _, part := range batch.GetMessages() { // as the stock mailbox does
			m.PostUserMessage(part)
		}
	}
	if m.userCount.Add(1) > pidCapacity {
		m.userCount.Add(-1)
		(*instanceActor)(m).deadLetter(message, errPIDFull)
		return
	}
	m.user.Send(message, nil)
}

type systemHandler instanceActor

// Run handles system messages one at a time, because the invoker is not re-entrant.
func (h *systemHandler) Run(message, _ any) {
	i := (*instanceActor)(h)
	if message != nil {
		i.heldBack.Push(message)
	}
	if i.inSystem || i.heldBack.Len() == 0 {
		return
	}
	i.inSystem = true
	defer func() {
		i.inSystem = false
		if i.heldBack.Len() > 0 {
			i.system.Send(nil, nil)
		}
	}()
	executor.Current().SetWaitContext(std.Background())
	i.invokeSystem(i.heldBack.Pop())
}

func (h *systemHandler) Failed(_, _ any, _ error) {}

func (i *instanceActor) invokeSystem(message any) {
	switch message := message.(type) {
	case *protoactor.SuspendMailbox, *protoactor.ResumeMailbox:
		// Failed and startNextLife hold and release the ports themselves, so that wake-ups go on meanwhile.
	case *crash:
		if message == i.crashed() && !i.reached(draining) {
			i.actor.EscalateFailure(message, nil)
		}
	case *protoactor.Restart:
		if !i.reached(restarting) && (i.alive || i.restarted) {
			i.actor.InvokeSystemMessage(message)
		}
	default:
		i.actor.InvokeSystemMessage(message)
	}
	if i.gone && !i.reached(ended) {
		i.end()
	}
}

type userHandler instanceActor

func (h *userHandler) Run(message, meta any) {
	i := (*instanceActor)(h)
	_, isNotice := meta.(notice)
	if !isNotice {
		defer i.userCount.Add(-1)
	}
	_, isAdopted := i.verticle.(*adopted)
	over := i.Life().Reached(core.Cancel) || isAdopted && i.reached(ending)
	switch own := message.(type) {
	case *expiry:
		if !over && !i.reached(ending) && own.take() {
			i.invokeUser(&protoactor.ReceiveTimeout{})
		}
	case *continuation:
		if over {
			i.refuse(own.of.envelope())
		} else {
			own.of.run(own.call)
		}
	default:
		if !over {
			i.invokeUser(message)
		} else if _, poison := protoactor.UnwrapEnvelopeMessage(message).(*protoactor.PoisonPill); !poison && !isNotice {
			i.deadLetter(message, errEnded)
		}
	}
}

// autoResponding hides an AutoRespond message from protoactor. That would answer it once Receive has returned, and
// so to the sender of whichever message was the latest by then.
type autoResponding struct{ message any }

func (i *instanceActor) invokeUser(message any) {
	if _, ok := protoactor.UnwrapEnvelopeMessage(message).(protoactor.AutoRespond); ok {
		hidden := *protoactor.WrapEnvelope(message)
		hidden.Message = autoResponding{hidden.Message}
		message = &hidden
	}
	i.fromUser = true
	i.actor.InvokeUserMessage(message)
	i.fromUser = false
}

func (h *userHandler) Failed(message, meta any, err error) {
	i := (*instanceActor)(h)
	if _, kept := meta.(stashed); kept && !i.Resumes() {
		return
	}
	switch own := message.(type) {
	case *expiry:
		return
	case *continuation:
		message = own.of.envelope()
	}
	if i.Resumes() {
		i.refuse(message)
	} else {
		i.deadLetter(message, err)
	}
}

func (i *instanceActor) deadLetter(message any, reason error) {
	i.engine.rt.DeadLetters.Add(core.DeadLetter{
		Address: i.actor.Self().Id, Body: protoactor.UnwrapEnvelopeMessage(message), Reason: reason,
	})
	i.refuse(message)
}

// refuse makes a stock actor's request fail at once, with protoactor.ErrDeadLetter.
func (i *instanceActor) refuse(message any) {
	_, body, sender := protoactor.UnwrapEnvelope(message)
	if _, isRefusal := body.(*protoactor.DeadLetterResponse); sender != nil && !isRefusal {
		i.engine.parent.Send(sender, &protoactor.DeadLetterResponse{Target: i.actor.Self()})
	}
}
