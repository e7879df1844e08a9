package workflow

import (
	std "context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/entity/naming"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/proto/storev1"
)

// pass is one run of the workflow's function from the top. What it does depends only on the journal: one branch runs
// at a time, until it waits, and only when none can run is the next entry applied. The execution's mutex guards it.
type pass struct {
	execution  *execution
	version    int     // it never changes, and so needs no lock
	running    *branch // nil while none does
	ready      container.FIFO[*branch]
	begun      container.List[*branch] // whose tasks have not ended, newest first
	calls      map[string]*call        // that wait, by place
	unstarted  []*call                 // that it has made since the journal was last used up
	unreadable []*call                 // Waits whose signals cannot be read, and which wait for the cancellation
	undos      []undo
	undoing    *undoing // nil unless an undo is running
	applied    int      // of the execution's journal
	now        int64
	cancelled  *storev1.Error // nil until it is
	refused    int            // calls since then
	isChecked  bool           // against the steps that were unfinished as it began
	over       bool           // its branches are to end, one at a time
}

// branch is the function itself, or one that was given to All. Each is a task of the host.
type branch struct {
	pass     *pass
	parent   *branch
	body     func()
	run      *Run            // the only one that it may use now
	fiber    *executor.Fiber // nil unless its task is under way
	resume   *executor.Signal
	children int // that have not ended
	link     container.Link[*branch]
}

// call is a step of any sort, as one pass has made it. Only the last two fields change once it waits.
type call struct {
	step       *storev1.Step
	firstPlace string // its place but for the retries of its undo, and so that of its id
	branch     *branch
	inUndo     bool
	misfit     error // why its result could not be stored

	try        func(ctx std.Context, rt *core.Runtime, id string) outcome // of a Step
	settings   stepSettings
	wait       time.Duration // of a Sleep or a Wait
	send       func(t *runTurn, id string, to *storev1.ReplyTo) error
	sendCancel func(t *runTurn, to *storev1.ReplyTo) error // of a Child

	begun, ended *storev1.Entry
}

func (c *call) name() string  { return string(c.step.GetName()) }
func (c *call) place() string { return string(c.step.GetPlace()) }

// setTarget takes what has not been checked yet, and may be no text or of any size.
func (c *call) setTarget(target, key string) {
	c.step.Target = strings.ToValidUTF8(target[:min(len(target), 4*maxName)], "?")
	c.step.Key = []byte(key[:min(len(key), naming.MaxKey+1)])
}

// describeStep names one for people.
func describeStep(s *storev1.Step) string {
	sort := strings.ToLower(strings.TrimPrefix(s.GetSort().String(), "SORT_"))
	if s.GetSort() == storev1.Step_SORT_WAIT {
		sort = "wait for the signal"
	}
	if s.GetTarget() == "" {
		return fmt.Sprintf("the %s %q", sort, s.GetName())
	}
	return fmt.Sprintf("the %s %q (%s, key %.200q)", sort, s.GetName(), s.GetTarget(), s.GetKey())
}

func isSameStep(a, b *storev1.Step) bool {
	return a.GetSort() == b.GetSort() && a.GetTarget() == b.GetTarget() && slices.Equal(a.GetKey(), b.GetKey())
}

// The caller of each method below holds the execution's mutex, unless that says otherwise.

func (x *execution) beginPass() {
	p := &pass{execution: x, version: x.version, calls: map[string]*call{}, now: x.started}
	x.pass = p
	r := &Run{Key: x.at.Key}
	p.addBranch(nil, r, func() { p.runFunction(r) })
}

func (p *pass) addBranch(parent *branch, r *Run, body func()) {
	b := &branch{pass: p, parent: parent, body: body, run: r}
	r.branch = b
	if parent != nil {
		parent.children++
	}
	p.ready.Push(b)
}

// switchTo lets a branch run.
func (p *pass) switchTo(b *branch) {
	p.running = b
	if b.resume != nil {
		b.resume.Fire()
		return
	}
	ctx := p.execution.host.ctx
	p.begun.PushFront(&b.link, b)
	underWay := ctx.BeginWork()
	ctx.Enqueue(func() {
		defer underWay.Done()
		b.runTask()
	})
}

// runTask takes the mutex itself.
func (b *branch) runTask() {
	p, f := b.pass, executor.Current()
	x := p.execution
	f.LeaveSerial() // it may last as long as the instance
	x.mu.Lock()
	b.fiber = f
	body := b.body
	if p.over {
		body = func() {}
	}
	x.mu.Unlock()
	core.Guard(body, func(panicked error) {
		var cause *storev1.Error
		if panicked != nil {
			cause = recordText("%v", panicked)
			defer x.host.ctx.ReportHarmless(panicked) // which passes over the end of a pass
		}
		x.mu.Lock()
		defer x.unlock()
		if cause != nil && !p.over {
			x.park("", cause)
		}
		b.end()
		x.advance()
	})
}

func (b *branch) end() {
	p := b.pass
	b.fiber, p.running = nil, nil
	p.begun.Remove(&b.link)
	if p.over {
		p.unwind()
		return
	}
	if b.parent != nil {
		b.parent.children--
		if b.parent.children == 0 {
			p.ready.Push(b.parent)
		}
	}
}

// yield unlocks the mutex, and waits until the branch may run again. It does not return if the pass ends first.
func (x *execution) yield(b *branch) {
	p, resume := b.pass, new(executor.Signal)
	b.resume, p.running = resume, nil
	x.advance()
	x.unlock()
	resume.WaitRegardless()
	x.mu.Lock()
	over := p.over
	x.mu.Unlock()
	if over {
		core.ExitQuietly()
	}
}

// end has the branches end. One that is running does so at its next call.
func (p *pass) end() {
	if p != nil && !p.over {
		p.over = true
		p.unwind()
	}
}

func (p *pass) unwind() {
	if p.running == nil && !p.begun.Empty() {
		p.switchTo(p.begun.First())
	}
}

// runFunction is the body of the first branch, and holds no lock.
func (p *pass) runFunction(r *Run) {
	x := p.execution
	result, err := x.host.function(r, x.input)
	end := &ending{state: storev1.RunState_RUN_STATE_SUCCEEDED, result: result, cause: recordError(err)}
	_ = r.enter() // the Run is this task's
	if err != nil {
		end.state = storev1.RunState_RUN_STATE_FAILED
	}
	if end.cause.GetCancelled() && p.cancelled != nil {
		end.state = storev1.RunState_RUN_STATE_CANCELLED
	}
	for err != nil && len(p.undos) > 0 && !p.over {
		p.runUndo(r.branch)
	}
	defer x.unlock()
	if !p.over {
		x.finish(end)
	}
}

var errChanged = errors.New("the workflow's code has changed, or is not deterministic")

// apply gives an entry of the journal to the call that waits for it. It fails if there is none.
func (p *pass) apply(e entry) error {
	if e.GetEvent() == storev1.Entry_EVENT_CANCELLED {
		p.cancelled = e.GetError()
		for _, c := range p.unreadable {
			p.ready.Push(c.branch)
		}
		p.unreadable = nil
		return nil
	}
	if p.isNeedless(e.GetStep()) {
		return nil
	}
	c, err := p.callFor(e.GetStep())
	if err != nil {
		return err
	}
	if e.GetEvent() == storev1.Entry_EVENT_BEGUN {
		c.begun = e.Entry
		return nil
	}
	c.ended = e.Entry
	p.undoing.note(c, e.number <= p.execution.loaded)
	delete(p.calls, c.place())
	p.now = max(p.now, e.GetAt())
	p.ready.Push(c.branch)
	return nil
}

// callFor returns the call that waits at a recorded step's place.
func (p *pass) callFor(recorded *storev1.Step) (*call, error) {
	c := p.calls[string(recorded.GetPlace())]
	switch {
	case c == nil:
		return nil, fmt.Errorf("%w: the run has recorded %s next, but the code is at %s", errChanged, describeStep(recorded), p.describeWaits())
	case !isSameStep(c.step, recorded):
		return nil, fmt.Errorf("%w: the run has recorded %s, but the code now has %s", errChanged, describeStep(recorded), describeStep(c.step))
	}
	return c, nil
}

func (p *pass) describeWaits() string {
	const most = 5
	var waits []string
	for _, c := range p.calls {
		waits = append(waits, describeStep(c.step))
	}
	for _, c := range p.unreadable {
		waits = append(waits, fmt.Sprintf("a wait that cannot read the signal %q", c.name()))
	}
	slices.Sort(waits)
	if len(waits) > most {
		waits = append(waits[:most], "others")
	}
	return strings.Join(waits, " and ")
}
