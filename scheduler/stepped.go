package scheduler

import (
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var steppedRole = executor.NewRole("loop")

// steppedLoops stands in for the event loops under the test kit. Each context outside a group has a lane
// of its own, as it would with enough loops, and each task is a step that the kit starts.
type steppedLoops struct {
	rt     *core.Runtime
	fibers executor.Fibers
}

func (s *steppedLoops) newLane() *onDemandLane {
	return newOnDemandLane(s, executor.LaneConfig{SliceSize: loopSlice, Stepped: true, Labels: steppedRole.Labels()})
}

func (s *steppedLoops) contended() bool { return false }

func (s *steppedLoops) startLane(l *onDemandLane) {
	s.rt.GoDrive(&l.lane, steppedRole, func() {
		l.drive(&s.fibers)
		l.sleepOrRestart()
	})
}
