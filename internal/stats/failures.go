package stats

import (
	"slices"
	"sync"
	"time"
)

// MostFailures is how many a FailureLog keeps.
const MostFailures = 1024

// Failure has the fields of inspect.Failure.
type Failure struct {
	At                     time.Time
	DeploymentID, Verticle string
	Instance, Restarts     int
	Text                   string
}

// FailureLog keeps the latest instances that supervision has stopped. The zero value is empty.
type FailureLog struct {
	mu     sync.Mutex
	recent []Failure // oldest first
}

// Add records a failure.
func (l *FailureLog) Add(f Failure) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.recent = append(l.recent[max(0, len(l.recent)+1-MostFailures):], f)
}

// Recent returns the failures, newest first.
func (l *FailureLog) Recent() []Failure {
	l.mu.Lock()
	defer l.mu.Unlock()
	recent := slices.Clone(l.recent)
	slices.Reverse(recent)
	return recent
}
