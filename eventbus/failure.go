package eventbus

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/vertigo/vertigo/internal/packet"
)

// wireCauses are the bus's errors by their numbers on the wire. Number 1 is a *Failure.
var wireCauses = []error{2: ErrNoHandlers, 3: ErrTimeout, 4: ErrFull, 5: ErrGone, 6: ErrType, 7: ErrTooLarge}

const (
	failureCause   = 1
	maxFailureText = 16 << 10
)

func (s *remoteSide) FailureOf(err error, delivered bool) *packet.Failure {
	p := &packet.Failure{Delivered: delivered, Message: fmt.Sprint(err)} // Sprint survives a nil pointer
	if failure, _ := errors.AsType[*Failure](err); failure != nil {
		p.Cause, p.Code, p.Message = failureCause, failure.Code, failure.Message
	} else {
		p.Cause = int32(max(0, slices.IndexFunc(wireCauses, func(cause error) bool { return errors.Is(err, cause) })))
	}
	p.Message = p.Message[:min(len(p.Message), maxFailureText)]
	p.Identities = appendCarried(nil, err)
	for _, sentinels := range []map[string]error{packet.Sentinels, s.bus.rt.Cluster.Sentinels()} {
		for text, sentinel := range sentinels {
			if errors.Is(err, sentinel) {
				p.Identities = append(p.Identities, text)
			}
		}
	}
	slices.Sort(p.Identities)
	p.Identities = slices.Compact(p.Identities)
	return p
}

// appendCarried appends the identities that came with err from other nodes, which this node may not know.
func appendCarried(identities []string, err error) []string {
	switch e := err.(type) { //nolint:errorlint // this is the walk, and errors.As would stop at the first
	case *remoteError:
		return append(identities, e.identities...)
	case interface{ Unwrap() error }:
		return appendCarried(identities, e.Unwrap())
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			identities = appendCarried(identities, part)
		}
	}
	return identities
}

func (s *remoteSide) ErrorOf(p *packet.Failure) error {
	e := &remoteError{text: p.Message, identities: p.Identities}
	switch {
	case p.Cause == failureCause:
		failure := &Failure{p.Code, p.Message}
		if len(p.Identities) == 0 {
			return failure
		}
		e.text, e.cause = failure.Error(), failure
	case p.Cause > 0 && int(p.Cause) < len(wireCauses):
		e.cause = wireCauses[p.Cause]
	}
	causes := []error{e.cause}
	for _, text := range p.Identities {
		if sentinel := cmp.Or(s.bus.rt.Cluster.Sentinels()[text], packet.Sentinels[text]); sentinel != nil {
			causes = append(causes, sentinel)
		}
	}
	if len(causes) > 1 {
		e.cause = errors.Join(causes...)
	}
	return e
}

// remoteError has the text of an error on another node, and wraps those of its causes that can travel.
type remoteError struct {
	text       string
	cause      error
	identities []string
}

func (e *remoteError) Error() string { return e.text }

func (e *remoteError) Unwrap() error { return e.cause }
