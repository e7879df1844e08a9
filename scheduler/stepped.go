package scheduler

import "github.com/vertigo/vertigo/internal/core"

var steppedRole = core.NewRole("loop")

// steppedLoops stands in for the event loops under the test kit. Each context outside a group has a lane
// of its own, as it would with enough loops, and each task is a step that the kit starts.
type steppedLoops struct {
	rt     *core.Runtime
	fibers core.Fibers
}

func (s *steppedLoops) newLane() *core.Lane { return s.rt.NewLane(s, loopLane) }

func (s *steppedLoops) KeepRunning(idle bool) bool { return !idle }

func (s *steppedLoops) Wake(lane *core.Lane) {
	s.rt.GoDrive(lane, steppedRole, func() {
		defer func() {
			if !lane.Sleep() {
				s.Wake(lane)
			}
		}()
		lane.Drive(&s.fibers)
	})
}
