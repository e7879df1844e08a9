package executor

// ConsumeBudget counts a wait that needed no waiting against the calling task's turn, and lets other tasks run
// when that is spent. Without it a loop of such waits would keep its lane for ever.
func ConsumeBudget() {
	f := Current()
	if f == nil {
		return
	}
	if f.lane.turnLeft > 0 {
		f.lane.turnLeft--
		return
	}
	var turn struct {
		port Port
		came Signal
	}
	turn.port = Port{box: f.task.port.box, owner: f.owner, handler: Funcs{}, traits: Direct}
	turn.port.Send(turn.came.Fire, nil)
	turn.came.WaitRegardless()
}
