package eventbus

import (
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/packet"
)

const (
	defaultTimeout  = packet.DefaultTimeout
	defaultCapacity = 65_536
	maxGroupLength  = 256
)

// SendOption is a setting for one message. It is a value, so that passing one allocates nothing.
type SendOption packet.Option

// Timeout sets how long a request waits for its reply, or SendWait for room. The default is 30 s.
// An earlier deadline of the caller's context still applies.
func Timeout(d time.Duration) SendOption { return SendOption(packet.WithTimeout(d)) }

// Header adds a header. Names ignore case, and one name may be given several values.
func Header(name, value string) SendOption {
	return SendOption(packet.WithHeader(name, value))
}

// LocalOnly keeps the message on this node.
func LocalOnly() SendOption { return SendOption(packet.WithLocalOnly()) }

type sendSettings struct {
	timeout   time.Duration
	headers   headers
	localOnly bool
}

func (s *sendSettings) apply(opts []SendOption) error {
	s.timeout = defaultTimeout
	if len(opts) == 0 {
		return nil
	}
	given := packet.Settings{Timeout: defaultTimeout}
	for _, opt := range opts {
		if err := given.Apply(packet.Option(opt)); err != nil {
			return err
		}
	}
	if given.ID != "" {
		return errors.New("entity.ID is for the methods of entities: the bus remembers no message")
	}
	s.timeout, s.headers, s.localOnly = given.Timeout, given.Headers, given.LocalOnly
	return nil
}

// ConsumeOption is a setting for a consumer.
type ConsumeOption func(*consumeSettings) error

type consumeSettings struct {
	capacity    int
	maxInFlight int // zero for no limit
	noRemote    bool
	group       string
}

// Capacity sets how many messages the consumer may hold, waiting and being handled together.
// The default is 65,536.
func Capacity(n int) ConsumeOption {
	return func(s *consumeSettings) error {
		s.capacity = n
		return atLeastOne("Capacity", n)
	}
}

// MaxInFlight sets how many messages may be begun and unfinished at once. With 1, each is finished, waits
// and the blocking calls that it began included, before the next begins; a cycle of requests through such a consumer can only time out.
// Other tasks still run meanwhile: see deploy.Serial.
// By default the next message begins as soon as a handler waits. Here and for Capacity, a message is
// finished when its handler returns, even if it is kept to be answered later.
func MaxInFlight(n int) ConsumeOption {
	return func(s *consumeSettings) error {
		s.maxInFlight = n
		return atLeastOne("MaxInFlight", n)
	}
}

// Group puts the consumer in a named group of its address, of which a publish reaches one member, in rotation over
// the whole cluster. So a verticle with four instances can take each event once. Each other group, and each consumer
// in none, gets its own copy. Send and Request know nothing of groups. The name has 1 to 256 bytes.
func Group(name string) ConsumeOption {
	return func(s *consumeSettings) error {
		s.group = name
		if name == "" || len(name) > maxGroupLength {
			return fmt.Errorf("the name of a group must have 1 to %d bytes, not %d", maxGroupLength, len(name))
		}
		return nil
	}
}

// NoRemote hides the consumer from other nodes.
func NoRemote() ConsumeOption {
	return func(s *consumeSettings) error {
		s.noRemote = true
		return nil
	}
}

func atLeastOne(option string, n int) error {
	if n < 1 {
		return fmt.Errorf("%s must be at least 1, not %d", option, n)
	}
	return nil
}

func consumeSettingsOf(opts []ConsumeOption) (consumeSettings, error) {
	s := consumeSettings{capacity: defaultCapacity}
	err := option.Apply(&s, opts)
	return s, err
}
