package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/server"
)

type quote struct {
	Lot   string `json:"lot"`
	Price int    `json:"price"`
}

var quotes = eventbus.NewTopic[quote]("quotes")

// broadcaster is a WebSocket server. It answers each message that is not a registration, so that a client can tell
// when it has been registered.
type broadcaster struct {
	addr    string
	publish func(quote) error
	stop    func() error
}

func runBridge(out io.Writer, opts options) error {
	sockets := opts.size(5000)
	starts := []func() (broadcaster, error){
		func() (broadcaster, error) { return handWritten(false) },
		func() (broadcaster, error) { return handWritten(true) },
		bridgeServer,
	}
	rates, err := compare(opts, starts, func(start func() (broadcaster, error)) (float64, error) {
		b, err := start()
		if err != nil {
			return 0, err
		}
		rate, err := deliveriesPerSecond(b, sockets, 40)
		return rate, errors.Join(err, b.stop())
	})
	if err == nil {
		fmt.Fprintf(out, "one publish to %d sockets, deliveries a second: a hand-written loop %.0f, with a goroutine for each socket %.0f, the bridge %.0f (%.2fx the better)\n",
			sockets, rates[0], rates[1], rates[2], rates[2]/max(rates[0], rates[1]))
	}
	return err
}

func bridgeServer() (b broadcaster, err error) {
	rt, err := vertigo.New()
	if err != nil {
		return b, err
	}
	b.stop = func() error { return rt.Close(context.Background()) }
	b.publish = func(q quote) error { return quotes.Publish(rt.Context(), q) }
	_, err = deploy.Func(rt.Context(), func(ctx *vertigo.Context) error {
		handler, err := bridge.New(ctx, bridge.Outbound(quotes))
		if err != nil {
			return err
		}
		s, err := server.ListenHTTP(ctx, "127.0.0.1:0", handler)
		if err == nil {
			b.addr = s.Addr().String()
		}
		return err
	})
	if err != nil {
		err = errors.Join(err, b.stop())
	}
	return b, err
}

// handWritten encodes each quote once, and writes it to every socket in turn or hands it to each one's goroutine.
func handWritten(concurrent bool) (broadcaster, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return broadcaster{}, err
	}
	ctx := context.Background()
	var mu sync.Mutex
	var senders []func([]byte)
	s := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer conn.CloseNow()                                                                   //nolint:errcheck // the client has gone
		write := func(message []byte) { _ = conn.Write(ctx, websocket.MessageBinary, message) } // the client counts them
		send := write
		if concurrent {
			queue := make(chan []byte, 16)
			defer close(queue)
			go func() {
				for message := range queue {
					write(message)
				}
			}()
			send = func(message []byte) { queue <- message }
		}
		mu.Lock()
		senders = append(senders, send)
		mu.Unlock()
		for _, message, err := conn.Read(ctx); err == nil; _, message, err = conn.Read(ctx) {
			if string(message) == "{}" {
				write(message)
			}
		}
	})}
	go func() { _ = s.Serve(listener) }() // the clients see any failure
	return broadcaster{listener.Addr().String(), func(q quote) error {
		message, err := json.Marshal(map[string]any{"type": "rec", "address": quotes.Name(), "body": q})
		mu.Lock()
		defer mu.Unlock()
		for _, send := range senders {
			send(message)
		}
		return err
	}, s.Close}, nil
}

// deliveriesPerSecond makes each publish once every socket has the last.
func deliveriesPerSecond(b broadcaster, sockets, publishes int) (float64, error) {
	arrivals := make(chan error, sockets*publishes) // so that no reader is left waiting after a failure
	for range sockets {
		conn, frames, err := register(b.addr)
		if err != nil {
			return 0, err
		}
		defer conn.Close() //nolint:errcheck // the deliveries have been counted
		go func() {
			for range publishes {
				frame, err := readFrame(frames)
				if err == nil && !bytes.Contains(frame, []byte(`"price":`)) {
					err = fmt.Errorf("a socket got %q", frame)
				}
				arrivals <- err
			}
		}()
	}
	rate, err := perSecond(1, publishes, func(_, n int) error {
		err := b.publish(quote{"clock", n})
		for i := 0; i < sockets && err == nil; i++ {
			err = <-arrivals
		}
		return err
	})
	return rate * float64(sockets), err
}

// register is a client that costs as little as it can, so that the figures are the servers'.
func register(addr string) (net.Conn, *bufio.Reader, error) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return nil, nil, err
	}
	frames := bufio.NewReaderSize(conn, 256)
	_, err = io.WriteString(conn, "GET /websocket HTTP/1.1\r\nHost: bench\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"+
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n")
	for line := ""; err == nil && line != "\r\n"; {
		line, err = frames.ReadString('\n')
	}
	for _, message := range []string{`{"type":"ping"}`, `{"type":"register","address":"quotes"}`, `{}`} {
		if err == nil { // a whole text frame, with a mask of zeros
			_, err = conn.Write(append([]byte{0x81, 0x80 | byte(len(message)), 0, 0, 0, 0}, message...))
		}
	}
	if err == nil {
		_, err = readFrame(frames)
	}
	if err = cmp.Or(err, conn.SetDeadline(time.Now().Add(time.Minute))); err != nil {
		return nil, nil, errors.Join(err, conn.Close())
	}
	return conn, frames, nil
}

// readFrame reads one of under 126 bytes, which is good until the next read.
func readFrame(r *bufio.Reader) ([]byte, error) {
	header, err := r.Peek(2)
	if err != nil {
		return nil, err
	}
	frame, err := r.Peek(2 + int(header[1]))
	_, _ = r.Discard(len(frame)) // those bytes are there
	return frame, err
}
