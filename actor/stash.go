package actor

import (
	"errors"
	"slices"
	"sync"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var errStillStashed = errors.New("the instance ended with the message in its stash")

// stash keeps messages for the next life. protoactor's own forgets their senders, and replays them inside the restart,
// which a wait would hold up and a panic cut short.
//
// A message leaves it only to be handled or to become a dead letter.
type stash struct {
	mu       sync.Mutex // the tasks of a multi-threaded worker overlap
	messages []any      // stashed in this life
	due      []any      // left by earlier lives; the last is next, as in protoactor
}

// stashed marks a task whose message is in the stash.
type stashed struct{}

func (c *messageContext) Stash() {
	s := &c.instance.needExtras().stash
	s.mu.Lock()
	defer s.mu.Unlock()
	s.messages = append(s.messages, c.envelope())
	c.stashed.Store(true)
}

// replayStash queues a task for each message that earlier lives stashed, ahead of the messages that wait.
func (i *instanceActor) replayStash() {
	x := i.extras.Load()
	if x == nil || !i.restarted || !i.alive {
		return
	}
	s := &x.stash
	s.mu.Lock()
	s.due, s.messages = append(s.due, s.messages...), nil
	count := len(s.due)
	s.mu.Unlock()
	port, life := new(executor.Port), i.Life()
	life.OpenPort(port, replayHandler{(*userHandler)(i), life}, executor.Urgent|executor.Direct|executor.Message)
	for range count {
		port.Send(nil, nil)
	}
}

// replayHandler takes each message only as its task begins, so a crash leaves the rest to the life after.
type replayHandler struct {
	*userHandler
	life *core.Context
}

func (h replayHandler) Run(_, _ any) {
	if h.life.Reached(core.Cancel) {
		return
	}
	if message, ok := h.extras.Load().stash.takeDue(); ok {
		executor.Current().SetCurrentMessage(message, nil)
		(*instanceActor)(h.userHandler).invokeUser(message)
	}
}

func (s *stash) takeDue() (message any, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := len(s.due) - 1
	if last < 0 {
		return nil, false
	}
	message = s.due[last]
	s.due = slices.Delete(s.due, last, last+1)
	return message, true
}

func (i *instanceActor) discardStash() {
	x := i.extras.Load()
	if x == nil {
		return
	}
	s := &x.stash
	s.mu.Lock()
	left := slices.Concat(s.due, s.messages)
	s.due, s.messages = nil, nil
	s.mu.Unlock()
	for _, message := range left {
		i.deadLetter(message, errStillStashed)
	}
}
