package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
)

func show(out io.Writer) (err error) {
	dir, err := os.MkdirTemp("", "vertigo-cluster")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	broker, err := embedded.Start(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, broker.Close()) }()

	nodes := map[int]*exec.Cmd{}
	for range 2 {
		node, stop, err := startNode(broker.URL())
		if err != nil {
			return err
		}
		defer stop()
		nodes[node.Process.Pid] = node
		fmt.Fprintln(out, "process", node.Process.Pid, "is a node")
	}
	return withRuntime(broker.URL(), func(ctx *vertigo.Context) error {
		first, err := where.Request(ctx, struct{}{})
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "the beacon runs in process %d with token %d; killing that\n", first.Process, first.Token)
		if err := nodes[first.Process].Process.Kill(); err != nil {
			return err
		}
		return awaitFailover(ctx, out, first)
	})
}

func awaitFailover(ctx *vertigo.Context, out io.Writer, first whereabouts) error {
	for killed := time.Now(); time.Since(killed) < 10*lease; time.Sleep(time.Second / 2) {
		if now, err := where.Request(ctx, struct{}{}); err != nil {
			fmt.Fprintln(out, " ", err)
		} else if now != first {
			fmt.Fprintf(out, "after %.1f s it runs in process %d with token %d\n", time.Since(killed).Seconds(), now.Process, now.Token)
			return nil
		}
	}
	return errors.New("no node took over")
}

func startNode(url string) (node *exec.Cmd, stop func(), err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	node = exec.Command(self, "node", url)
	node.Stderr = os.Stderr
	input, inErr := node.StdinPipe()
	ready, outErr := node.StdoutPipe()
	if err := errors.Join(inErr, outErr, node.Start()); err != nil {
		return nil, nil, err
	}
	stop = func() { _, _ = input.Close(), node.Wait() } // one of them has been killed
	if _, err := ready.Read(make([]byte, 1)); err != nil {
		stop()
		return nil, nil, fmt.Errorf("a node did not start: %w", err)
	}
	return node, stop, nil
}
