package executor

// Handler is what a port does with its tasks.
type Handler interface {
	// Run does the task.
	Run(body, meta any)
	// Failed settles a task whose Run panicked.
	Failed(body, meta any, err error)
}

// Funcs is the handler of tasks whose body is a func().
type Funcs struct{}

// Run calls the body.
func (Funcs) Run(body, _ any) { body.(func())() }

// Failed has nothing to settle.
func (Funcs) Failed(_, _ any, _ error) {}

// Invoker is the actor engine's way into an actor. It is given a *Task, and ends up calling its Run.
type Invoker interface {
	InvokeUserMessage(message any)
}

// Task is one entry in a mailbox. It is a value, so that sending allocates nothing.
type Task struct {
	port       *Port
	body, meta any
}

// Run gives the task to its port's handler.
func (t *Task) Run() { t.port.handler.Run(t.body, t.meta) }

// take moves a task here. Field by field, because a wide copy of what was just written stalls the processor.
func (t *Task) take(from *Task) {
	t.port, t.body, t.meta = from.port, from.body, from.meta
	*from = Task{}
}
