package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/vertigo/vertigo/eventbus/cluster/embedded"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/test/internal/cputime"
)

// serveVariable makes this program a NATS server. It holds a brokerSettings, as JSON.
const serveVariable = "VERTIGO_BENCH_SERVE"

type brokerSettings struct {
	Dir, Addr, Route string
	Routes           []string
}

// broker is a NATS server in a process of its own, so that its heap and its processor time are not the node's.
type broker struct {
	url     string
	process *child.Process
	answers io.ReadCloser
}

// serveIfAsked is the child's part. It answers each line of its input with its processor time, and exits at the end.
func serveIfAsked() {
	var s brokerSettings
	if json.Unmarshal([]byte(os.Getenv(serveVariable)), &s) != nil {
		return
	}
	opts := []embedded.Option{embedded.Listen(s.Addr), embedded.Logger(slog.New(slog.DiscardHandler))}
	if len(s.Routes) > 1 {
		opts = append(opts, embedded.Cluster(s.Route, s.Routes...))
	}
	_, err := embedded.Start(s.Dir, opts...)
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	input := bufio.NewScanner(os.Stdin)
	for input.Scan() {
		fmt.Println(int64(cputime.Used()))
	}
	os.Exit(0)
}

// withBrokerProcesses runs fn once the servers, which are one cluster, take connections.
func withBrokerProcesses(dir string, n int, fn func([]broker) error) error {
	if n == 0 {
		return fn(nil)
	}
	program, programErr := os.Executable()
	addrs, addrsErr := child.FreeAddresses(2 * n)
	err := errors.Join(programErr, addrsErr)
	if err != nil {
		return err
	}
	var brokers []broker
	defer func() {
		for _, b := range brokers {
			b.process.Kill()
			_ = b.answers.Close()
		}
	}()
	for i := range n {
		settings, err := json.Marshal(brokerSettings{filepath.Join(dir, strconv.Itoa(i)), addrs[i], addrs[n+i], addrs[n:]})
		if err != nil {
			return err
		}
		command := child.Command{Program: program, Env: []string{serveVariable + "=" + string(settings)}, Stdout: child.Pipe, Stderr: os.Stderr}
		process, err := command.Start()
		if err != nil {
			return err
		}
		brokers = append(brokers, broker{"nats://" + addrs[i], process, process.Output()})
	}
	_, err = usedByBrokers(brokers) // a server answers only once it has started
	if err != nil {
		return err
	}
	return fn(brokers)
}

// usedByBrokers returns the sum of their processor time.
func usedByBrokers(brokers []broker) (time.Duration, error) {
	var total time.Duration
	for _, b := range brokers {
		var used int64
		err := b.process.Tell(nil)
		if err == nil {
			_, err = fmt.Fscanln(b.answers, &used)
		}
		if err != nil {
			return 0, fmt.Errorf("the NATS server at %s does not answer: %w", b.url, err)
		}
		total += time.Duration(used)
	}
	return total, nil
}
