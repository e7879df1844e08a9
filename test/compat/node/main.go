// Command node is a cluster node that does what its input says. It builds against both releases too.
//
//	node NAME URL [JOIN-TIMEOUT]
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/ha"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/cluster"
	"github.com/vertigo/vertigo/test/compat/control"
)

// node's fields belong to the goroutine that reads the commands, or do not change.
type node struct {
	name    string
	ctx     *vertigo.Context
	link    *cluster.Node
	group   *ha.Group
	leaving chan struct{}
	traffic sync.WaitGroup
}

// action carries out a command, and returns its result.
type action func(control.Command) (string, error)

func main() {
	if len(os.Args) < 3 {
		fmt.Fprintln(os.Stderr, "usage: node NAME URL [JOIN-TIMEOUT]")
		os.Exit(2)
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3:]); err != nil {
		fmt.Fprintln(os.Stderr, os.Args[1], err)
		os.Exit(1)
	}
}

func run(name, url string, rest []string) error {
	var opts []cluster.Option
	if len(rest) > 0 {
		timeout, err := time.ParseDuration(rest[0])
		if err != nil {
			return err
		}
		opts = append(opts, cluster.JoinTimeout(timeout))
	}
	link, err := cluster.Connect(url, opts...)
	if err != nil {
		return err
	}
	n := &node{name: name, link: link, leaving: make(chan struct{})}
	logger := slog.New(errorReporter{slog.Default().Handler(), n})
	// A fixed number of loops keeps instances apart unless a loop group joins them.
	rt, err := vertigo.New(vertigo.WithCluster(link), vertigo.WithEventLoops(4), vertigo.WithLogger(logger), vertigo.WithPanicHandler(func(error) {}))
	if err != nil {
		return err
	}
	n.ctx = rt.Context()
	if err := n.serve(); err != nil {
		return err
	}
	actions := map[string]action{
		"consume": n.consume, "send": n.send, "publish": n.publish, "request": n.request, "converse": n.converse,
		"cancel": n.cancel, "traffic": n.startTraffic, "stats": n.stats,
		"join": n.join, "deploy": n.deploy, "undeploy": n.undeploy, "probe": n.probe,
	}
	n.addEntityActions(actions)
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var c control.Command
		if err := input.Decode(&c); err != nil {
			return err
		}
		result, err := actions[c.Do](c)
		if err != nil {
			result = describeError(err)
		}
		n.report(control.Event{Kind: control.Done, ID: c.ID, Text: result})
	}
	close(n.leaving)
	n.traffic.Wait()
	err = rt.Close(context.Background())
	n.report(control.Event{Kind: control.Closed, Text: fmt.Sprint("malformed ", link.Stats().Malformed)})
	return err
}

// report prints an event with one short write, so that nodes can share a pipe.
func (n *node) report(e control.Event) {
	e.Node = n.name
	if err := json.NewEncoder(os.Stdout).Encode(e); err != nil {
		panic(err)
	}
}

func (n *node) stats(control.Command) (string, error) {
	s := n.link.Stats()
	return fmt.Sprintf("undelivered %d, missed %d, dead letters %d", s.Undelivered, s.MissedFrames, eventbus.From(n.ctx).DeadLetters()), nil
}
