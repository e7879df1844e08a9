// Package ha keeps deployments running when their node is lost.
//
// Each node that may run them registers their verticles by name and joins a [Group]. A deployment made
// through the group runs on one of its nodes, under a lease in JetStream. If that node dies, another starts
// it with the same options and configuration, and no state. A node that cannot renew its lease stops the
// deployment before the lease can be taken; [Token] guards against one that is frozen meanwhile.
package ha

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/context/future"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/core"
	"github.com/vertigo/vertigo/internal/instance"
	"github.com/vertigo/vertigo/internal/option"
	"github.com/vertigo/vertigo/internal/stopping"
	"github.com/vertigo/vertigo/proto/wirev1"
)

const (
	maxName   = 256
	maxConfig = 256 << 10
)

// ErrNotDeployed is the error of Replace, Undeploy and Holder for a name that the group does not have.
var ErrNotDeployed = errors.New("ha: the group has no such deployment")

// Option is a setting for Join.
type Option func(*settings) error

type settings struct {
	name      string
	quorum    int
	leaseTime time.Duration
	handOver  bool
}

// GroupName chooses the group. The default is "default".
func GroupName(name string) Option {
	return func(s *settings) error {
		s.name = name
		return checkName("group", name)
	}
}

// Quorum sets how many of the group's nodes, this one included, must be live for it to run anything.
// The default is 1. JetStream's own majority is needed in any case.
func Quorum(n int) Option {
	return func(s *settings) error {
		s.quorum = n
		if n < 1 {
			return fmt.Errorf("the quorum must be at least 1, not %d", n)
		}
		return nil
	}
}

// Lease sets how long after a node's last sign of life its deployments move. The default is 15 s, and the
// least is 1 s. JetStream's elections take up to 9 s, and stop deployments whose lease is much shorter.
// Give a group's nodes the same lease: it also sets how often they show each other that they are live.
func Lease(d time.Duration) Option {
	return func(s *settings) error {
		s.leaseTime = d
		if d < time.Second {
			return fmt.Errorf("the lease must be at least 1s, not %v", d)
		}
		return nil
	}
}

// HandOverOnClose keeps what this node runs in the group when it closes cleanly, for any node to take over, even one
// that joins later. By default a deployment outlasts that only if another live node has called [Group.Deploy] for it.
func HandOverOnClose() Option {
	return func(s *settings) error {
		s.handOver = true
		return nil
	}
}

func checkName(what, name string) error {
	if name == "" || len(name) > maxName {
		return fmt.Errorf("the name of a %s must have 1 to %d bytes, not %d", what, maxName, len(name))
	}
	return nil
}

// Join makes the runtime that ctx derives from a member of a group, until it closes. The runtime must be in
// a cluster. Register the verticles first: from now on the node may be asked to run them.
// Join fails if the group has a live member of a release that is too old to share it.
//
// In a task, Join and the methods of Group suspend only that task. They retry through a lost connection or
// an election until ctx ends, or for 30 s if it has no deadline.
func Join(ctx context.Context, opts ...Option) (*Group, error) {
	s := settings{name: "default", quorum: 1, leaseTime: 15 * time.Second}
	if err := option.Apply(&s, opts); err != nil {
		return nil, fmt.Errorf("ha: %w", err)
	}
	caller, err := core.From(ctx)
	if err != nil {
		return nil, err
	}
	g, err := offLoop(ctx, caller.Runtime(), func(ctx context.Context) (*Group, error) { return join(ctx, caller.Runtime(), s) })
	if err != nil {
		return nil, fmt.Errorf("ha: joining group %q: %w", s.name, err)
	}
	return g, nil
}

// offLoop runs a call to JetStream, for 30 s unless ctx has a deadline.
func offLoop[T any](ctx context.Context, rt *core.Runtime, call func(context.Context) (T, error)) (none T, _ error) {
	if ctx == nil {
		return none, core.ErrNilContext
	}
	if _, ok := ctx.Deadline(); !ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, stopping.Timeout)
		defer cancel()
	}
	return future.Go(rt.Root().Detached(ctx), call).Await(context.Background())
}

// Deploy gives the group a deployment of the verticle with that name, as for deploy.Named. It runs on this
// node first, and an error of that first Start is returned and ends it; without a quorum it waits for one.
//
// If the group has the name already, with the same options, Deploy does nothing, so every node may call it.
// If another node's first Start is under way, Deploy waits for it, and should that fail starts it here.
func (g *Group) Deploy(ctx context.Context, name string, opts ...deploy.Option) error {
	d, err := describeChecked(name, opts)
	if err == nil {
		inside := g.encloses(name, core.Current())
		_, err = offLoop(ctx, g.rt, func(ctx context.Context) (struct{}, error) {
			return struct{}{}, g.create(ctx, d, inside)
		})
	}
	if err != nil {
		return fmt.Errorf("ha: deploying %.200q: %w", name, err)
	}
	return nil
}

// Replace changes the options of a deployment, wherever it runs, with no gap in service: its holder does as
// deploy.Replace does, under the same lease and token. An option that is not given again stays. Later holders
// use the new options, and Deploy must be given them from now on.
//
// If a new Start fails, the old instances and options stay, and its error is returned; from another node, only
// the text. If no node holds the deployment, the next to take it tries the new options first. Replacements take
// turns. Called from the deployment itself, Replace does not wait for the old instances to stop.
//
// If ctx ends first, the change may still be made.
func (g *Group) Replace(ctx context.Context, name string, opts ...deploy.Option) error {
	_, err := describeChecked(name, opts)
	if err == nil && g.isStarting(name) {
		err = errors.New("the call is made from its Start, which a replacement would wait for")
	}
	if err == nil {
		call, done := g.newReplaceCall(name)
		defer done()
		_, err = offLoop(ctx, g.rt, func(ctx context.Context) (struct{}, error) { return struct{}{}, g.replace(ctx, call, name, opts) })
	}
	if err != nil {
		return fmt.Errorf("ha: replacing %.200q: %w", name, err)
	}
	return nil
}

func describeChecked(name string, opts []deploy.Option) (*wirev1.Deployment, error) {
	options, err := instance.Apply(instance.Defaults, opts)
	if err = cmp.Or(err, checkName("verticle", name)); err != nil {
		return nil, err
	} else if len(options.Config) > maxConfig {
		return nil, fmt.Errorf("the configuration has %d bytes, and the limit is %d", len(options.Config), maxConfig)
	}
	return describe(name, options), nil
}

// Undeploy ends a deployment for good, wherever it runs, and waits until it has stopped.
// Called from that deployment itself, it begins the stop and returns.
func (g *Group) Undeploy(ctx context.Context, name string) error {
	err, inside := ErrNotDeployed, g.encloses(name, core.Current())
	if checkName("verticle", name) == nil {
		_, err = offLoop(ctx, g.rt, func(ctx context.Context) (struct{}, error) { return struct{}{}, g.remove(ctx, name, !inside) })
	}
	if err != nil {
		return fmt.Errorf("ha: undeploying %.200q: %w", name, err)
	}
	return nil
}

// Holder returns the id of the node that holds a deployment's lease, or "" if none does.
// A node that has died is the holder until another takes over.
func (g *Group) Holder(ctx context.Context, name string) (string, error) {
	if checkName("verticle", name) != nil {
		return "", ErrNotDeployed
	}
	return offLoop(ctx, g.rt, func(ctx context.Context) (string, error) { return g.holderOf(ctx, name) })
}

// Token returns the fencing token of the lease that ctx's instance, or an ancestor, runs under, or zero.
// Each new holder's is higher, so a store that refuses tokens below the highest it has seen is safe from
// a holder that was frozen and does not know that it has been replaced.
func Token(ctx *vertigo.Context) uint64 {
	if ctx == nil {
		return 0
	}
	for g := (*core.Context)(ctx).Group(); g != nil; g = g.Parent {
		if g.Token != 0 {
			return g.Token
		}
	}
	return 0
}
