package bridge

import (
	"fmt"
	"strings"

	"github.com/vertigo/vertigo/eventbus"
)

// maxAddress is the longest address that a client may name, as in Vert.x.
const maxAddress = 200

// rules finds the one for an address: that with its name, or else that with its longest prefix.
type rules[R any] struct {
	byName, byPrefix map[string]R
}

func (rs *rules[R]) find(address string) (rule R, ok bool) {
	if rule, ok = rs.byName[address]; ok {
		return rule, true
	}
	longest := 0
	for prefix, candidate := range rs.byPrefix {
		if len(prefix) > longest && strings.HasPrefix(address, prefix) {
			rule, longest = candidate, len(prefix)
		}
	}
	return rule, longest > 0
}

func addRule[R any](to *map[string]R, name string, rule R) error {
	if name == "" || len(name) > maxAddress {
		return fmt.Errorf("the name or prefix of a rule must have 1 to %d bytes, not %d", maxAddress, len(name))
	}
	if _, taken := (*to)[name]; taken {
		return fmt.Errorf("%q has two rules in one direction", name)
	}
	if *to == nil {
		*to = map[string]R{}
	}
	(*to)[name] = rule
	return nil
}

// Inbound lets browsers send to the address and make requests of it. Bodies and replies go through encoding/json.
func Inbound[Q, R any](address eventbus.Address[Q, R]) Option {
	return func(s *settings) error {
		return addRule[inbound](&s.inbound.byName, address.Name(), addressRule[Q, R]{})
	}
}

// InboundPrefix is [Inbound] for every address that begins with prefix. A rule for the whole name goes first, and then
// the longest prefix.
func InboundPrefix[Q, R any](prefix string) Option {
	return func(s *settings) error { return addRule[inbound](&s.inbound.byPrefix, prefix, addressRule[Q, R]{}) }
}

// InboundTopic lets browsers send and publish to the topic.
func InboundTopic[T any](topic eventbus.Topic[T]) Option {
	return func(s *settings) error { return addRule[inbound](&s.inbound.byName, topic.Name(), topicRule[T]{}) }
}

// InboundTopicPrefix is [InboundTopic] for every topic that begins with prefix.
func InboundTopicPrefix[T any](prefix string) Option {
	return func(s *settings) error { return addRule[inbound](&s.inbound.byPrefix, prefix, topicRule[T]{}) }
}

// Outbound lets browsers register for the topic's events, with their headers. A publish reaches each socket that has
// registered, and a send reaches one.
func Outbound[T any](topic eventbus.Topic[T]) Option {
	return func(s *settings) error { return addRule[outbound](&s.outbound.byName, topic.Name(), topicRule[T]{}) }
}

// OutboundPrefix is [Outbound] for every topic that begins with prefix. To keep each user to their own, add [Authorize].
func OutboundPrefix[T any](prefix string) Option {
	return func(s *settings) error { return addRule[outbound](&s.outbound.byPrefix, prefix, topicRule[T]{}) }
}
