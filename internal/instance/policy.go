package instance

import (
	"fmt"
	"time"
)

// Directive is what follows a failure. The values are those of the wire format.
type Directive uint8

// The directives.
const (
	Resume Directive = iota
	Restart
	Stop
	Escalate
)

// Policy is a supervision policy. It has no exported field, because actor.Policy is defined on it.
type Policy struct {
	directive   Directive
	maxRestarts int
	within      time.Duration
}

// NewPolicy returns a policy. Only Restart has a limit and a window.
func NewPolicy(directive Directive, maxRestarts int, within time.Duration) Policy {
	return Policy{directive, maxRestarts, within}
}

// Directive returns what follows a failure.
func (p Policy) Directive() Directive { return p.directive }

// Limit returns how many restarts there may be within what time.
func (p Policy) Limit() (maxRestarts int, within time.Duration) { return p.maxRestarts, p.within }

// Check says what is wrong with the policy, if anything.
func (p Policy) Check() error {
	switch {
	case p.directive != Restart:
		return nil
	case p.maxRestarts < 1:
		return fmt.Errorf("the limit of Restart must be at least 1, not %d", p.maxRestarts)
	case p.within <= 0:
		return fmt.Errorf("the window of Restart must be positive, not %v", p.within)
	}
	return nil
}
