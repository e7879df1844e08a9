package packet

import (
	"errors"
	"fmt"
	"time"
)

// DefaultTimeout is that of a call which sets none.
const DefaultTimeout = 30 * time.Second

const maxID = 512

// ErrInvalid is entity.ErrInvalid.
var ErrInvalid = errors.New("invalid argument")

// Option is the inside of eventbus.SendOption, which the bus and entities both read. It is a value, so that passing one allocates nothing.
type Option struct {
	setting setting
	timeout time.Duration
	header  Header
}

type setting uint8

const (
	setsTimeout setting = iota + 1
	setsHeader
	setsLocalOnly
	setsID
)

// WithTimeout is eventbus.Timeout.
func WithTimeout(d time.Duration) Option { return Option{setting: setsTimeout, timeout: d} }

// WithHeader is eventbus.Header.
func WithHeader(name, value string) Option {
	return Option{setting: setsHeader, header: Header{Name: name, Value: value}}
}

// WithLocalOnly is eventbus.LocalOnly.
func WithLocalOnly() Option { return Option{setting: setsLocalOnly} }

// WithID is entity.ID.
func WithID(id string) Option { return Option{setting: setsID, header: Header{Value: id}} }

// Settings are what the options of one call come to.
type Settings struct {
	Timeout   time.Duration
	Headers   []Header
	ID        string
	LocalOnly bool
}

// Apply adds one option.
func (s *Settings) Apply(opt Option) error {
	switch opt.setting {
	case setsTimeout:
		if s.Timeout = opt.timeout; s.Timeout <= 0 {
			return fmt.Errorf("the timeout must be positive, not %v", s.Timeout)
		}
	case setsHeader:
		if opt.header.Name == "" {
			return errors.New("a header's name is empty")
		}
		s.Headers = append(s.Headers, opt.header)
	case setsLocalOnly:
		s.LocalOnly = true
	case setsID:
		if s.ID = opt.header.Value; s.ID == "" || len(s.ID) > maxID {
			return fmt.Errorf("%w: an ID must have 1 to %d bytes, not %d", ErrInvalid, maxID, len(s.ID))
		}
	}
	return nil
}
