package scheduler

import (
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
)

var steppedRole = core.NewRole("loop")

// steppedLoops stands in for the event loops under the test kit. Each context outside a group has a lane
// of its own, as it would with enough loops, and each task is a step that the kit starts.
type steppedLoops struct {
	rt     *core.Runtime
	fibers executor.Fibers
}

func (s *steppedLoops) newLane() *executor.Lane { return executor.NewLane(s, stepped(loopLane)) }

func (s *steppedLoops) KeepRunning(idle bool) bool { return !idle }

func (s *steppedLoops) Wake(lane *executor.Lane) {
	s.rt.GoDrive(lane, steppedRole, func() {
		defer func() {
			if !lane.Sleep() {
				s.Wake(lane)
			}
		}()
		lane.Drive(&s.fibers)
	})
}

func stepped(config executor.LaneConfig) executor.LaneConfig {
	config.Stepped = true
	return config
}
