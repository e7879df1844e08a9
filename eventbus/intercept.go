package eventbus

import (
	std "context"
	"errors"
	"fmt"
	"iter"

	"github.com/vertigo/vertigo/internal/container"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/executor"
	"github.com/vertigo/vertigo/internal/reentry"
)

// Way says how a message travels.
type Way uint8

// The ways.
const (
	Sent Way = iota
	Published
	Requested
	Replied
)

// String names the way.
func (w Way) String() string {
	if w > Replied {
		return fmt.Sprintf("Way(%d)", uint8(w))
	}
	return [...]string{"send", "publish", "request", "reply"}[w]
}

// Interceptor sees a message on its way. It passes the message on by returning nil, and may wait first.
// An error stops the message: its sender or requester gets that error, and where there is none to tell,
// the message is a dead letter. A panic stops it in the same way, and is a failure of the instance in which it
// happens. So is runtime.Goexit, which also ends the task that the interceptor runs in. It must not keep the Delivery.
//
// It runs in the sender's call or the receiver's task, so it must be safe for concurrent use and must not block.
// While an inbound one waits, later messages overtake its own, unless the consumer has MaxInFlight(1).
type Interceptor func(ctx std.Context, d *Delivery) error

// Delivery is a message as an interceptor sees it. Only its headers can be changed.
type Delivery struct {
	address string
	way     Way
	body    any
	headers headers // shared with other receivers, so it is copied before any change
}

// Address returns the name that the message, or the request it replies to, was sent to.
func (d *Delivery) Address() string { return d.address }

// Way returns how the message travels.
func (d *Delivery) Way() Way { return d.way }

// Body returns the message's body.
func (d *Delivery) Body() any { return d.body }

// Header returns the first value of a header, or "".
func (d *Delivery) Header(name string) string { return d.headers.first(name) }

// Headers yields every header, in the order added.
func (d *Delivery) Headers() iter.Seq2[string, string] { return d.headers.all }

// SetHeader replaces the values of a header. With no values it removes the header.
func (d *Delivery) SetHeader(name string, values ...string) {
	d.headers = d.headers.with(name, values...)
}

// InterceptOutbound adds an interceptor that runs in the sending call, once per send, publish, request or
// reply. Interceptors run in the order added, and a message keeps those that it started with.
func (b *Bus) InterceptOutbound(i Interceptor) (remove func()) { return addInterceptor(&b.outbound, i) }

// InterceptInbound adds an interceptor that runs where a message is received, just before its handler,
// or before a reply is returned to its requester.
func (b *Bus) InterceptInbound(i Interceptor) (remove func()) { return addInterceptor(&b.inbound, i) }

func addInterceptor(chain *container.Hooks[Interceptor], i Interceptor) func() {
	if i == nil {
		panic("eventbus: the interceptor is nil")
	}
	return chain.Add(i)
}

func intercept(ctx std.Context, chain []*Interceptor, d *Delivery) error {
	for _, interceptor := range chain {
		if err := (*interceptor)(ctx, d); err != nil {
			return err
		}
	}
	return nil
}

// maxInterceptorDepth bounds the sends that interceptors make, which pass through them again.
const maxInterceptorDepth = 8

var (
	inInterceptors     = reentry.NewGuard[struct{}]()
	errInterceptorLoop = errors.New("an interceptor sends a message for each that it sees, its own included")
)

// interceptGuarded returns the headers to go on with. The caller may be outside code, so it stops a panic here.
// If runtime.Goexit ends the caller, exiting is given the error, and must settle the message.
func interceptGuarded(ctx std.Context, from *core.Context, chain []*Interceptor, d Delivery, exiting func(error)) (_ headers, err error) {
	depth, _ := inInterceptors.Enter(struct{}{})
	defer inInterceptors.Leave()
	if depth >= maxInterceptorDepth {
		return nil, errInterceptorLoop
	}
	returned := false
	defer func() {
		if !returned {
			exiting(err)
		}
	}()
	from.Runtime().GuardHook(func() { err = intercept(ctx, chain, &d) }, func(panicked error) {
		if panicked != nil {
			err = panicked
			from.FailLater(panicked)
		}
	})
	returned = true
	return d.headers, err
}

// brokenOff stands for the envelope of a task whose inbound interceptor has panicked, so that receiver.Failed
// knows that no handler saw the message.
type brokenOff struct{ env *envelope }

func (at *endpoint) interceptInbound(chain []*Interceptor, body any, env *envelope) (*envelope, error) {
	var changed envelope
	if env != nil {
		changed = *env
	}
	d := Delivery{at.address, Sent, body, changed.headers}
	if changed.published {
		d.way = Published
	} else if changed.request != nil {
		d.way = Requested
	}
	returned := false
	defer func() {
		if !returned { // the panic goes on, to the handler of panics and the supervision policy
			executor.Current().SetCurrentMessage(body, brokenOff{env})
		}
	}()
	err := intercept(at.contextFor(env), chain, &d)
	returned = true
	changed.headers = d.headers
	return &changed, err
}

func (r *request) interceptReply(ctx std.Context, chain []*Interceptor) {
	d := Delivery{r.requester.address, Replied, r.reply, r.replyEnv.allHeaders()}
	headers, err := interceptGuarded(ctx, r.requester.owner, chain, d, r.rejectReply)
	if err != nil {
		r.rejectReply(err)
		return
	}
	r.replyEnv = &envelope{headers: headers, request: r.replyEnv.asking()}
}
