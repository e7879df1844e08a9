package actor

import (
	std "context"
	"errors"
	"fmt"
	"time"

	protoactor "github.com/asynkron/protoactor-go/actor"

	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/stopping"
)

// crash is the failure that ended a life, and the verdict on it.
type crash struct {
	err      error
	restarts bool
	backOff  time.Duration
}

func (c *crash) String() string { return c.err.Error() }

// Failed applies the policy. The life ends before its next message, and protoactor hears of it afterwards.
func (i *instanceActor) Failed(life *core.Context, err error) {
	if i.Resumes() {
		return
	}
	i.mu.Lock()
	if life != i.Life() || i.crash != nil || life.Reached(core.Cancel) {
		i.mu.Unlock()
		return
	}
	c := &crash{err: err}
	c.restarts, c.backOff = i.history.decide(i.policy, time.Now())
	i.crash = c
	i.mu.Unlock()

	i.user.Hold()
	life.EnterPhase(core.Crash, nil)
	life.Cancel()
	i.system.Send(c, nil)
}

func (i *instanceActor) crashed() *crash {
	i.mu.Lock()
	defer i.mu.Unlock()
	return i.crash
}

func (i *instanceActor) onRestarting() {
	i.enter(restarting)
	c := i.crashed()
	if c == nil { // protoactor was asked directly
		i.user.Hold()
		i.Life().EnterPhase(core.Crash, nil)
		c = &crash{}
	}
	req := stopping.NewRequest(std.Background())
	i.mu.Lock()
	i.disposal = req
	if i.stopRequest != nil {
		defer req.AlsoBoundBy(i.stopRequest)()
	}
	i.mu.Unlock()
	i.disposeCrashed(req)
	if err := req.Err(); err != nil {
		i.Life().Logger().Error("a crashed instance did not end cleanly", "error", err)
	}

	// A stop cuts the pause short, so that the new life can handle the backlog in time.
	over := new(executor.Signal)
	i.mu.Lock()
	i.backOff, i.disposal = over, nil
	if i.stopRequest != nil {
		over.Fire()
	}
	i.mu.Unlock()
	req.Release()
	i.engine.rt.Pause(c.backOff, over)
}

// disposeCrashed ends a crashed life.
func (i *instanceActor) disposeCrashed(req *stopping.Request) {
	if life := i.Life(); !life.Reached(core.Abandon) {
		i.tellAdopted(&protoactor.Restarting{})
		life.Dispose(req)
	}
}

// startNextLife starts a new life and reports whether that succeeded. If not, the new life has crashed too.
func (i *instanceActor) startNextLife() bool {
	life := i.Life().NextLife()
	i.mu.Lock()
	i.life.Store(life)
	i.crash, i.backOff = nil, nil
	tooLate := i.stopRequest != nil && i.stopRequest.Context.Err() != nil
	i.mu.Unlock()
	if tooLate { // the deadline cancelled the last life, and will not come again
		life.Cancel()
	}
	i.system.Reown(life.Owner())
	i.lives.Add(1)
	i.engine.rt.Restarts.Add(1)
	i.alive, i.restarted = false, true

	err := life.Call(func() error {
		verticle, err := i.deployer.Produce()
		if err == nil {
			i.verticle = verticle
		}
		return err
	})
	if err == nil {
		i.user.Release(life.Owner())
		err = i.start(life)
	}
	_, panicked := errors.AsType[*core.PanicError](err)
	switch {
	case err == nil && i.crashed() == nil:
		i.handover.Discard(life)
		i.replayStash()
	case err != nil:
		err = fmt.Errorf("restarting %v: %w", life, err)
		if !panicked && life.Err() == nil {
			life.Report(err)
		}
		i.Failed(life, err)
	}
	return err == nil
}

// escalating makes a failure that a stock child escalates the instance's own.
type escalating struct {
	protoactor.Supervisor
	instance *instanceActor
}

func (e escalating) EscalateFailure(reason, _ any) {
	e.instance.Life().FailLater(fmt.Errorf("a child actor failed: %v", reason))
	if e.instance.Resumes() {
		e.ResumeChildren(e.Children()...)
	}
}
