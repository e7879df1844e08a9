package entity

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/packet"
)

const (
	defaultIdleAfter = 2 * time.Minute
	defaultMaxActive = 1_000_000
	defaultMaxBytes  = 256 << 20
	defaultTurnLimit = 30 * time.Second
)

// Option is a handler or a setting for [Kind.Host].
type Option func(*settings) error

// settings are a host's. They do not change once it exists.
type settings struct {
	id        kindID
	state     stateType
	handlers  map[string]*handler
	idleAfter time.Duration
	maxActive int
	maxBytes  int64
	turnLimit time.Duration

	interceptors []interceptor
	indexes      []hostedIndex
	feeds        []hostedFeed
	residents    *residents // nil unless the kind is a workflow's
}

// IdleAfter sets how long an entity stays in memory after its last turn. The default is 2 minutes.
// A volatile entity that has a reminder is not idle.
func IdleAfter(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("IdleAfter", &s.idleAfter, d) }
}

// MaxActive sets how many entities the instance keeps in memory. The default is 1,000,000. Those that have been idle
// the longest leave first; if none is idle, a request to a further one fails with eventbus.ErrFull.
func MaxActive(n int) Option {
	return func(s *settings) error {
		s.maxActive = n
		if n < 1 {
			return fmt.Errorf("MaxActive must be at least 1, not %d", n)
		}
		return nil
	}
}

// MaxBytes sets how many bytes the instance keeps in memory, of a durable kind's encoded states and of the bodies of
// calls that wait. It must be positive, and the default is 256 MiB. The entities that have been idle the longest leave
// first, and sends wait in the store. If the bodies of requests alone are over it, a request fails with
// eventbus.ErrFull.
func MaxBytes(n int64) Option {
	return func(s *settings) error {
		s.maxBytes = n
		if n < 1 {
			return fmt.Errorf("MaxBytes must be at least 1, not %d", n)
		}
		return nil
	}
}

// TurnLimit sets how long a turn may take, which must be positive. The default is 30 s. At the limit the turn's context
// ends, and the turn fails with eventbus.ErrTimeout once its handler returns. A send or a reminder is parked once three
// of its turns have taken longer.
func TurnLimit(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("TurnLimit", &s.turnLimit, d) }
}

// Schema gives the state's type a version, which is 0 unless set. A state that was stored under an older version
// is given to upgrade as it is loaded, with its JSON or protobuf, and is stored anew by the next turn that changes it.
// If upgrade fails, or the stored version is newer, that key's calls fail with [ErrSchema].
func Schema[S any](version int, upgrade func(from int, encoded []byte) (S, error)) Option {
	return func(s *settings) error {
		state, ok := s.state.(*stateOf[S])
		switch {
		case !ok:
			return fmt.Errorf("the Schema is for %v, which is not this kind's state", reflect.TypeFor[S]())
		case s.id.volatile:
			return errors.New("a volatile kind stores nothing, and so has no Schema")
		case version < 0:
			return fmt.Errorf("the version of a Schema cannot be %d", version)
		case upgrade == nil && version > 0:
			return errors.New("the Schema's upgrade function is nil")
		}
		state.version, state.upgrade = int64(version), upgrade
		return nil
	}
}

// ID makes a request or a send safe to repeat: for at least 24 hours, those with one ID, kind, key and method count
// once. A repeated request waits for the first and gets its reply. One with another body fails with [ErrIDReused].
// A failure is not remembered, and [Turn.Delete] forgets no ID. The ID has 1 to 512 bytes.
//
// A volatile entity remembers its latest 16,384 IDs, for as long as it is active.
func ID(id string) eventbus.SendOption { return eventbus.SendOption(packet.WithID(id)) }
