package main

import (
	"context"
	"time"

	"github.com/vertigo/vertigo/test/consistency/control"
	"github.com/vertigo/vertigo/test/consistency/errands"
)

// open ends before the runtime closes, which may end any call.
var open, beginClosing = context.WithCancel(context.Background())

func callWorkflow(ctx context.Context, diary *errands.Diary, c control.Call) control.Answer {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	a := control.Answer{Outcome: control.Done}
	var err error
	switch c.Action {
	case control.StartRun:
		err = errands.Start(ctx, c.Key)
	case control.SignalRun:
		err = diary.Signal(ctx, c.Key, c.ID)
	case control.CancelRun:
		err = errands.Cancel(ctx, c.Key)
	case control.RetryRun:
		err = errands.Retry(ctx, c.Key)
	case control.AwaitRun:
		defer context.AfterFunc(open, cancel)() // or each close would give it two seconds
		a.Ending = new(errands.Ending)
		*a.Ending, err = errands.Await(ctx, c.Key)
	case control.ReadRun:
		a.Report = new(errands.Report)
		*a.Report, err = errands.Read(ctx, c.Key)
	case control.ListRuns:
		a.Lists = new(control.Lists)
		*a.Lists, err = errands.List(ctx)
	}
	if err != nil {
		deadline, _ := ctx.Deadline()
		a = failure(err, false)
		a.GaveUp = time.Now().Before(deadline) && open.Err() == nil
	}
	return a
}
