package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testing/child"
	"github.com/vertigo/vertigo/server"
)

const (
	httpClients     = 64
	idleConnections = 10_000
	httpRequest     = "GET / HTTP/1.1\r\nHost: bench\r\n\r\n"
	httpBody        = "hello, world\n"
)

func smallResponse(w http.ResponseWriter, _ *http.Request) {
	_, _ = io.WriteString(w, httpBody) // the client checks that it came
}

// httpServer starts a server, and returns its address and the function that stops it.
type httpServer func() (addr string, stop func() error, err error)

func bareServer() (string, func() error, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	s := &http.Server{Handler: http.HandlerFunc(smallResponse)}
	go func() { _ = s.Serve(listener) }() // the clients see any failure
	return listener.Addr().String(), s.Close, nil
}

func verticleServer() (string, func() error, error) {
	v, err := newVerticles("")
	if err != nil {
		return "", nil, err
	}
	var addr atomic.Value
	if _, err := deploy.Func(v.rt.Context(), func(ctx *vertigo.Context) error {
		s, err := server.ListenHTTP(ctx, "127.0.0.1:0", http.HandlerFunc(smallResponse), server.ShareAs("bench"))
		if err == nil {
			addr.Store(s.Addr().String())
		}
		return err
	}, deploy.Instances(runtime.GOMAXPROCS(0))); err != nil {
		return "", nil, errors.Join(err, v.close())
	}
	return addr.Load().(string), v.close, nil
}

func runHTTP(out io.Writer, opts options) error {
	rates, err := compare(opts, []httpServer{bareServer, verticleServer}, func(start httpServer) (float64, error) {
		addr, stop, err := start()
		if err != nil {
			return 0, err
		}
		rate, err := withConnections(addr, httpClients, func(conns []net.Conn) (float64, error) {
			return requestRate(conns, opts.size(1000))
		})
		return rate, errors.Join(err, stop())
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "HTTP, %d connections: net/http %.0f a second, vertigo %.0f (%.2fx)\n",
		httpClients, rates[0], rates[1], rates[1]/rates[0])

	n := opts.size(idleConnections)
	sizes, err := compare(options{rounds: 1}, []httpServer{bareServer, verticleServer}, func(start httpServer) (float64, error) {
		addr, stop, err := start()
		if err != nil {
			return 0, err
		}
		size, err := idleCost(addr, n)
		return size, errors.Join(err, stop())
	})
	if err == nil {
		fmt.Fprintf(out, "HTTP, %d idle connections: net/http %.0f bytes each, vertigo %.0f (%.2fx)\n",
			n, sizes[0], sizes[1], sizes[1]/sizes[0])
	}
	return err
}

// holdVariable tells a child process to hold idle connections, so that their clients' memory is not counted.
const holdVariable = "BENCH_HOLD_CONNECTIONS"

func idleCost(addr string, n int) (float64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	env := []string{fmt.Sprint(holdVariable, "=", addr, " ", n)}
	before := memory()
	holder, err := child.Command{Program: self, Env: env, Stdout: child.Pipe, Stderr: os.Stderr}.Start()
	if err != nil {
		return 0, err
	}
	_, err = holder.Output().Read(make([]byte, 1))
	size := (inUse(memory()) - inUse(before)) / float64(n)
	return size, errors.Join(err, holder.Stop(time.Minute), holder.Output().Close())
}

// holdIfAsked is the child's part. It holds the connections until its input ends, and exits.
func holdIfAsked() {
	var addr string
	var n int
	if _, err := fmt.Sscan(os.Getenv(holdVariable), &addr, &n); err != nil {
		return
	}
	if _, err := withConnections(addr, n, func([]net.Conn) (float64, error) {
		fmt.Println()
		_, err := io.Copy(io.Discard, os.Stdin)
		return 0, err
	}); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// withConnections measures n connections, each of which has made one request.
func withConnections(addr string, n int, measure func([]net.Conn) (float64, error)) (_ float64, err error) {
	var conns []net.Conn
	defer func() {
		for _, conn := range conns {
			err = errors.Join(err, conn.Close())
		}
	}()
	for range n {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return 0, err
		}
		conns = append(conns, conn)
		if err := makeRequests(conn, 1); err != nil {
			return 0, err
		}
	}
	return measure(conns)
}

func requestRate(conns []net.Conn, each int) (float64, error) {
	failures := make([]error, len(conns))
	var clients sync.WaitGroup
	began := time.Now()
	for i, conn := range conns {
		clients.Go(func() { failures[i] = makeRequests(conn, each) })
	}
	clients.Wait()
	return float64(len(conns)*each) / time.Since(began).Seconds(), errors.Join(failures...)
}

// makeRequests is a client that costs as little as it can, so that the figures are the servers'.
func makeRequests(conn net.Conn, n int) error {
	request, response := []byte(httpRequest), make([]byte, 512)
	for range n {
		if _, err := conn.Write(request); err != nil {
			return err
		}
		for size := 0; !bytes.HasSuffix(response[:size], []byte(httpBody)); {
			read, err := io.ReadAtLeast(conn, response[size:], 1)
			size += read
			if err != nil {
				return fmt.Errorf("after %q: %w", response[:size], err)
			}
		}
	}
	return nil
}
