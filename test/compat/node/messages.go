package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/test/compat/control"
)

type note struct {
	Text, Padding string
	Number        int
}

func notes(name string) eventbus.Address[note, note] { return eventbus.NewAddress[note, note](name) }

func protos(name string) eventbus.Address[*wrapperspb.StringValue, *wrapperspb.StringValue] {
	return eventbus.NewAddress[*wrapperspb.StringValue, *wrapperspb.StringValue]("proto." + name)
}

func padding(size int) string { return strings.Repeat("0123456789", size/10+1)[:size] }

// size returns the length of the padding, or -1 if it is damaged.
func (b note) size() int {
	if b.Padding != padding(len(b.Padding)) {
		return -1
	}
	return len(b.Padding)
}

// serve registers the consumers that have the node's name.
func (n *node) serve() error {
	_, err := notes(n.name).Consume(n.ctx, n.answer)
	_, protoErr := protos(n.name).Handle(n.ctx, func(_ context.Context, v *wrapperspb.StringValue) (*wrapperspb.StringValue, error) {
		return wrapperspb.String(n.name + " read " + v.GetValue()), nil
	})
	return errors.Join(err, protoErr)
}

// answer treats a request as its text says.
func (n *node) answer(m eventbus.Message[note, note]) {
	switch body := m.Body(); body.Text {
	case "failure":
		m.Fail(&eventbus.Failure{Code: 42, Message: "out of stock"})
	case "error":
		m.Fail(errors.New("the disk is on fire"))
	case "oversize":
		m.Reply(note{Padding: padding(2 << 20)})
	case "hold":
		ctx := m.Context()
		_, limited := ctx.Deadline()
		n.report(control.Event{Kind: control.Holding, Text: fmt.Sprint("deadline ", limited)})
		context.AfterFunc(ctx, func() { n.report(control.Event{Kind: control.Ended, Text: ctx.Err().Error()}) })
	case "talk":
		next, err := m.Converse(note{Text: "who is it?"})
		if err != nil {
			n.report(control.Event{Kind: control.Fault, Text: err.Error()})
			return
		}
		next.Reply(note{Text: n.name + " greets " + next.Body().Text})
	default:
		m.Reply(note{Text: n.name + " heard " + m.Header("from"), Padding: body.Padding})
	}
}

func (n *node) consume(c control.Command) (string, error) {
	var opts []eventbus.ConsumeOption
	if c.Text != "" {
		opts = append(opts, inGroup(c.Text))
	}
	if c.Count > 0 {
		opts = append(opts, eventbus.Capacity(c.Count))
	}
	_, err := notes(c.Name).Consume(n.ctx, func(m eventbus.Message[note, note]) {
		n.report(control.Event{
			Kind: control.Got, Name: c.Name, Text: c.Text, From: m.Header("from"), Number: m.Body().Number, Size: m.Body().size(),
		})
	}, opts...)
	return "", err
}

func (n *node) signature() eventbus.SendOption { return eventbus.Header("From", n.name) }

func (n *node) send(c control.Command) (string, error) {
	return "", n.repeat(c, notes(c.Name).SendWait)
}

func (n *node) publish(c control.Command) (string, error) {
	return "", n.repeat(c, notes(c.Name).Publish)
}

func (n *node) repeat(c control.Command, send func(context.Context, note, ...eventbus.SendOption) error) error {
	for i := range c.Count {
		if err := send(n.ctx, note{Number: i, Padding: padding(c.Size)}, n.signature()); err != nil {
			return err
		}
	}
	return nil
}

func (n *node) request(c control.Command) (string, error) {
	switch c.Text {
	case "protobuf":
		reply, err := protos(c.Name).Request(n.ctx, wrapperspb.String(c.Text))
		return reply.GetValue(), err
	case "mistyped":
		return eventbus.NewAddress[int, string](c.Name).Request(n.ctx, 7)
	case "hold":
		_, err := notes(c.Name).Request(n.ctx, note{Text: c.Text}, eventbus.Timeout(500*time.Millisecond))
		return "", err
	}
	reply, err := notes(c.Name).Request(n.ctx, note{Text: c.Text, Padding: padding(c.Size)}, n.signature())
	return fmt.Sprintf("%s, %d bytes", reply.Text, reply.size()), err
}

func (n *node) converse(c control.Command) (string, error) {
	question, err := notes(c.Name).Converse(n.ctx, note{Text: "talk"})
	if err != nil {
		return "", err
	}
	last, err := question.Converse(note{Text: n.name})
	if err != nil {
		return "", err
	}
	return question.Body().Text + " " + last.Body().Text, nil
}

// cancel gives up on a request that the handler holds. The answer to a later request shows that it does.
func (n *node) cancel(c control.Command) (string, error) {
	ctx, cancel := context.WithCancel(n.ctx)
	held := notes(c.Name).RequestAsync(ctx, note{Text: "hold"}, eventbus.Timeout(time.Hour))
	_, err := notes(c.Name).Request(n.ctx, note{})
	cancel()
	if err == nil {
		_, err = held.Await(n.ctx)
	}
	return "", err
}

// startTraffic sends to an address and asks a deployment, until the node leaves.
func (n *node) startTraffic(c control.Command) (string, error) {
	n.every(func(i int) error { return notes(c.Name).Send(n.ctx, note{Number: i}, n.signature()) })
	n.every(func(int) error {
		_, err := notes(c.Text).Request(n.ctx, note{})
		return err
	})
	return "", nil
}

// every repeats a call, which may fail only in the ways that another node's close explains.
func (n *node) every(call func(i int) error) {
	n.traffic.Go(func() {
		for i := 0; ; i++ {
			select {
			case <-n.leaving:
				return
			case <-time.After(5 * time.Millisecond):
			}
			if err := call(i); err != nil && !errors.Is(err, eventbus.ErrNoHandlers) && !errors.Is(err, eventbus.ErrGone) {
				n.report(control.Event{Kind: control.Fault, Text: err.Error()})
			}
		}
	})
}

// describeError says what a program can learn of an error, and leaves out the wording, which may change.
func describeError(err error) string {
	failed, ok := errors.AsType[*eventbus.Error](err)
	if !ok {
		return "error: " + err.Error()
	}
	if failure, ok := errors.AsType[*eventbus.Failure](err); ok {
		return fmt.Sprintf("Failure %d %s", failure.Code, failure.Message)
	}
	for name, cause := range map[string]error{
		"ErrNoHandlers": eventbus.ErrNoHandlers, "ErrTimeout": eventbus.ErrTimeout, "ErrFull": eventbus.ErrFull,
		"ErrGone": eventbus.ErrGone, "ErrType": eventbus.ErrType, "ErrTooLarge": eventbus.ErrTooLarge,
		"ErrUnreachable": cluster.ErrUnreachable, "Canceled": context.Canceled,
	} {
		if errors.Is(err, cause) {
			return fmt.Sprint(name, ", delivered ", failed.Delivered)
		}
	}
	return "error: " + failed.Err.Error()
}
