package bridge

import (
	"crypto/rand"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/eventbus"
)

var errUnanswered = fmt.Errorf("%w: the browser has left, or did not answer in time", eventbus.ErrGone)

// awaited is a reply whose handler waits for the client's answer. Its address is random and is kept by one socket, so no
// other client can answer. It keeps its request's place until whoever takes it out of the table frees that.
type awaited struct {
	rule   answerRule
	expiry *time.Timer
}

type answerRule interface {
	inbound
	abandon(cause error)
}

func (s *socket) awaitAnswer(rule answerRule) (address string) {
	address = rand.Text()
	s.mu.Lock()
	if s.conversations == nil { // the socket has gone
		s.mu.Unlock()
		s.abandon(rule)
		return address
	}
	defer s.mu.Unlock()
	s.conversations[address] = &awaited{rule, time.AfterFunc(s.replyTimeout, func() {
		if _, ok := s.takeConversation(&envelope{Type: Send, Address: address}); ok {
			s.abandon(rule)
		}
	})}
	return address
}

func (s *socket) takeConversation(e *envelope) (rule inbound, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.conversations[e.Address]
	if a == nil || !a.rule.allows(e.Type) {
		return nil, false
	}
	delete(s.conversations, e.Address)
	a.expiry.Stop()
	return a.rule, true
}

func (s *socket) endConversations() {
	s.mu.Lock()
	left := s.conversations
	s.conversations = nil
	s.mu.Unlock()
	for _, a := range left {
		a.expiry.Stop()
		s.abandon(a.rule)
	}
}

// abandonIfAnswer tells a handler that the client's answer will not come, since its task panicked or never ran.
func abandonIfAnswer(rule inbound, cause error) {
	if answer, ok := rule.(answerRule); ok {
		answer.abandon(cause)
	}
}

func (s *socket) abandon(rule answerRule) {
	rule.abandon(errUnanswered)
	s.mu.Lock()
	s.requests--
	s.mu.Unlock()
	s.working.Done()
}
