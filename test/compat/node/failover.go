package main

import (
	"context"
	"encoding/json"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/scheduler"
	"github.com/vertigo/vertigo/test/compat/control"
)

// deployments has every option, kind and directive in at least one entry.
var deployments = map[string][]deploy.Option{
	"plain":    nil,
	"grouped":  {deploy.Instances(3), deploy.LoopGroup("tight"), deploy.Config(map[string]any{"city": "Zürich", "id": uint64(1<<63 + 1)})},
	"worker":   {deploy.Worker(), deploy.Pool("worker", 3), deploy.Supervise(actor.Restart(2, time.Hour))},
	"threaded": {deploy.MultiThreadedWorker(), deploy.Pool("threaded", 5), deploy.Supervise(actor.Stop())},
	"brittle":  {deploy.Supervise(actor.Escalate())},
	"recent":   recentOptions,
}

// service is the verticle of every deployment.
type service struct {
	node *node
	name string
	busy *atomic.Int32 // how many of the deployment's instances are in a probe
}

func (n *node) join(control.Command) (_ string, err error) {
	for name := range deployments {
		s := service{n, name, new(atomic.Int32)}
		if err := deploy.From(n.ctx).Register(name, func() actor.Verticle { return s }); err != nil {
			return "", err
		}
	}
	n.group, err = ha.Join(n.ctx, ha.Lease(control.Lease), ha.HandOverOnClose())
	return "", err
}

// deploy gives the deployment its own options, or those of the one that the text names.
func (n *node) deploy(c control.Command) (string, error) {
	opts, other := deployments[c.Text]
	if !other {
		opts = deployments[c.Name]
	}
	return "", n.group.Deploy(n.ctx, c.Name, opts...)
}

func (n *node) undeploy(c control.Command) (string, error) {
	return "", n.group.Undeploy(n.ctx, c.Name)
}

func (s service) Start(ctx *vertigo.Context) error {
	report := func(kind, text string) {
		s.node.report(control.Event{Kind: kind, Name: s.name, Text: text, Token: ha.Token(ctx)})
	}
	settings, err := s.describe(ctx)
	if err != nil {
		return err
	}
	report(control.Started, settings)
	ctx.OnClose(func(context.Context) error {
		report(control.Stopped, "")
		return nil
	})
	if _, err := notes(s.name).Consume(ctx, func(m eventbus.Message[note, note]) { s.handle(ctx, m) }); err != nil {
		return err
	}
	report(control.Serving, "")
	return nil
}

// describe returns the options that an instance can see.
func (s service) describe(ctx *vertigo.Context) (string, error) {
	var config json.RawMessage
	if err := ctx.Config(&config); err != nil {
		return "", err
	}
	pools, err := scheduler.Pools(ctx)
	size := 0
	for _, pool := range pools {
		if pool.Name == s.name {
			size = pool.Size
		}
	}
	kinds := map[vertigo.Kind]string{vertigo.EventLoop: "loop", vertigo.Worker: "worker", vertigo.MultiThreadedWorker: "threaded"}
	_, count := ctx.Instance()
	return fmt.Sprintf("%d of %s, pool %d, config %s", count, kinds[ctx.Kind()], size, []byte(config)), err
}

func (s service) handle(ctx *vertigo.Context, m eventbus.Message[note, note]) {
	switch m.Body().Text {
	case "panic":
		_ = ctx.Post(func() { panic("as asked") })
	case "occupy":
		together := s.busy.Add(1)
		time.Sleep(20 * time.Millisecond) // it holds the loop, so only an instance on another can run meanwhile
		s.busy.Add(-1)
		m.Reply(note{Number: int(together)})
		return
	}
	m.Reply(note{Text: s.node.name})
}

// probe returns the most instances of a deployment that were seen to run at once.
func (n *node) probe(c control.Command) (string, error) {
	replies, failures := make(chan int, c.Count), make(chan error, c.Count)
	for range c.Count {
		go func() {
			reply, err := notes(c.Name).Request(n.ctx, note{Text: "occupy"})
			replies <- reply.Number
			failures <- err
		}()
	}
	most := 0
	for range c.Count {
		if err := <-failures; err != nil {
			return "", err
		}
		most = max(most, <-replies)
	}
	return fmt.Sprint(most, " at once"), nil
}
