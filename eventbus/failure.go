package eventbus

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vertigo/vertigo/internal/transport"
)

// wireCauses are the bus's errors by their numbers on the wire. Number 1 is a *Failure.
var wireCauses = []error{2: ErrNoHandlers, 3: ErrTimeout, 4: ErrFull, 5: ErrGone, 6: ErrType, 7: ErrTooLarge}

const (
	failureCause   = 1
	maxFailureText = 16 << 10
)

func (s *remoteSide) packetFailure(e *Error) *transport.PacketFailure {
	p := &transport.PacketFailure{Delivered: e.Delivered, Message: fmt.Sprint(e.Err)} // which survives a nil pointer
	if failure, _ := errors.AsType[*Failure](e.Err); failure != nil {
		p.Cause, p.Code, p.Message = failureCause, failure.Code, failure.Message
	} else {
		p.Cause = int32(max(0, slices.IndexFunc(wireCauses, func(cause error) bool { return errors.Is(e.Err, cause) })))
	}
	p.Message = p.Message[:min(len(p.Message), maxFailureText)]
	return p
}

func (s *remoteSide) failureOf(p *transport.PacketFailure) error {
	switch {
	case p.Cause == failureCause:
		return &Failure{p.Code, p.Message}
	case p.Cause > 0 && int(p.Cause) < len(wireCauses):
		return &remoteError{p.Message, wireCauses[p.Cause]}
	}
	return errors.New(p.Message)
}

// remoteError has the text of an error on another node, and wraps what that wrapped of the bus's own.
type remoteError struct {
	text  string
	cause error
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Unwrap() error { return e.cause }
