package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

// restartAfter is long enough to see that the other nodes do without one that was killed.
const restartAfter = 10 * time.Second

// runNodes runs this program several times as one cluster. It stands in for several machines and their service manager.
func runNodes(ctx context.Context, c config) error {
	host, portText, err := net.SplitHostPort(c.listen)
	if err != nil {
		return err
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return fmt.Errorf("the port of -listen: %w", err)
	}
	peers, err := freeAddresses(c.nodes)
	if err != nil {
		return err
	}
	nodes, ctx := errgroup.WithContext(ctx)
	for i, peer := range peers {
		name := fmt.Sprint("node-", i+1)
		listen := net.JoinHostPort(host, strconv.Itoa(port+i*min(port, 1))) // port 0 is any free one, for each
		nodes.Go(func() error {
			return keepRunning(ctx, name, "-child", "-data", filepath.Join(c.data, name), "-listen", listen,
				"-cluster", peer, "-peers", strings.Join(peers, ","), "-postgres", c.postgres)
		})
	}
	return nodes.Wait()
}

func freeAddresses(n int) (addrs []string, _ error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close() //nolint:errcheck // it only keeps the port from being given twice
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}

// keepRunning starts a node again whenever it is stopped or killed. One that fails by itself ends them all.
func keepRunning(ctx context.Context, name string, args ...string) error {
	program, err := os.Executable() // asked for once: an upgrade puts another file at this path
	if err != nil {
		return err
	}
	for ctx.Err() == nil {
		cmd := exec.Command(program, args...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		input, err := cmd.StdinPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return err
		}
		fmt.Printf("%s is process %d: kill -9 %[2]d, and the others take over\n", name, cmd.Process.Pid)
		stop := context.AfterFunc(ctx, func() { _ = input.Close() }) // if that fails, the node has gone already
		err = cmd.Wait()
		stop()
		if cmd.ProcessState.ExitCode() > 0 {
			return fmt.Errorf("%s: %w", name, err)
		}
		if ctx.Err() == nil {
			fmt.Printf("%s has gone, and starts again in %v\n", name, restartAfter)
		}
		select {
		case <-ctx.Done():
		case <-time.After(restartAfter):
		}
	}
	return nil
}
