package main

import (
	"errors"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/test/clustersoak/control"
)

func (n *node) consume() error {
	eventbus.From(n.ctx).OnDeadLetter(n.noteDeadLetter)
	own := n.process.Slot()
	return errors.Join(
		n.deploy(control.Fast, own, 0),
		n.deploy(control.Slow, own, 2*time.Millisecond, eventbus.Capacity(50)),
		n.deploy(control.Large, own, 2*time.Millisecond),
		n.deploy(control.Request, own, 0),
		n.deploy(control.Shared, control.Anyone, 0, eventbus.Capacity(200)),
		n.deploy(control.News, control.Anyone, 0, eventbus.Capacity(200)),
		n.deploy(control.Grouped, control.Anyone, 0, groupOptions...),
	)
}

// deploy starts a consumer that takes delay over each message. It writes its record before it returns, and so
// before the sender can learn that the message is finished.
func (n *node) deploy(kind control.Kind, slot control.Slot, delay time.Duration, opts ...eventbus.ConsumeOption) error {
	var placement []deploy.Option
	if delay > 0 {
		placement = append(placement, deploy.Worker())
	}
	_, err := deploy.Func(n.ctx, func(ctx *vertigo.Context) error {
		_, err := address(control.Stream{Kind: kind, To: slot}).Consume(ctx, func(m eventbus.Message[message, message]) {
			time.Sleep(delay)
			body := m.Body()
			if !body.whole() {
				n.record(body.ID, control.Damaged)
			}
			n.record(body.ID, control.Handled)
			if m.IsRequest() {
				m.Reply(newMessage(header{ID: body.ID, Size: body.ReplySize}))
			}
		}, opts...)
		return err
	}, placement...)
	return err
}

func (n *node) noteDeadLetter(d eventbus.DeadLetter) {
	n.logOnce("dead letter of "+d.Address, d.Reason)
	m, _ := d.Body.(message)
	if data, ok := d.Body.([]byte); ok {
		m, _ = decode(data) // one that cannot be told is not recorded, and so shows as lost
	}
	if !d.Reply {
		n.record(m.ID, control.DeadLetter)
	}
}
