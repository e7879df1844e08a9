package workflow

import (
	"fmt"
	"time"

	"github.com/vertigo/vertigo/internal/option"
)

const (
	defaultKeep      = 7 * 24 * time.Hour
	defaultMaxSteps  = 1024
	defaultTimeLimit = 10 * time.Minute
)

// Option is a setting for [Workflow.Host].
type Option func(*settings) error

type settings struct {
	version  int
	keep     time.Duration
	maxSteps int
}

// Version sets what [Run.Version] returns in the runs that begin on this host, wherever they go on. The default is 0.
func Version(n int) Option {
	return func(s *settings) error {
		s.version = n
		if n < 0 {
			return fmt.Errorf("the Version cannot be %d", n)
		}
		return nil
	}
}

// Keep sets how long a run is kept once it has ended. Until then its key counts as started. The default is 7 days.
func Keep(d time.Duration) Option {
	return func(s *settings) error { return option.Positive("the time to Keep a run", &s.keep, d) }
}

// MaxSteps sets how many steps of the workflow the instance runs at once. The others wait their turn. The default is 1,024.
func MaxSteps(n int) Option {
	return func(s *settings) error {
		s.maxSteps = n
		if n < 1 {
			return fmt.Errorf("MaxSteps must be at least 1, not %d", n)
		}
		return nil
	}
}

// StepOption is a setting for [Step].
type StepOption func(*stepSettings) error

type stepSettings struct {
	tries     int // zero for no limit
	timeLimit time.Duration
}

// Tries sets how many times a step may fail. The last of those errors is its result. By default there is no limit.
func Tries(n int) StepOption {
	return func(s *stepSettings) error {
		s.tries = n
		if n < 1 {
			return fmt.Errorf("the number of Tries must be at least 1, not %d", n)
		}
		return nil
	}
}

// TimeLimit sets how long each try of a step may take. One that takes longer fails with eventbus.ErrTimeout. The
// default is 10 minutes.
func TimeLimit(d time.Duration) StepOption {
	return func(s *stepSettings) error { return option.Positive("the TimeLimit", &s.timeLimit, d) }
}
