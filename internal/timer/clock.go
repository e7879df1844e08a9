// Package timer keeps many deadlines on one Go timer.
package timer

import (
	"math"
	"time"
)

// Clock is a monotonic clock that can call back.
type Clock interface {
	Now() Instant
	AfterFunc(d time.Duration, fn func()) *time.Timer
}

// Instant is a time on a Clock.
type Instant time.Duration

// Add returns the instant d later, or the last there is.
func (t Instant) Add(d time.Duration) Instant {
	if d > math.MaxInt64-time.Duration(t) {
		return math.MaxInt64
	}
	return t + Instant(d)
}
