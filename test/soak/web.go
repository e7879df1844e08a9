package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/eventbus/bridge"
	"github.com/vertigo/vertigo/server"
)

var (
	lookUp = eventbus.NewAddress[int, string]("look up")
	clock  = eventbus.NewTopic[int]("clock")
)

// mountWeb adds a bridge and a stream of events to a front.
func (f front) mountWeb(ctx *vertigo.Context, mux *http.ServeMux) error {
	bus, err := bridge.New(ctx, bridge.Inbound(lookUp))
	if err != nil {
		return err
	}
	mux.Handle("/bus/", http.StripPrefix("/bus", bus))
	mux.HandleFunc("/clock", func(w http.ResponseWriter, r *http.Request) {
		_ = server.Events(w, r, clock) // its client checks what it gets
	})
	return nil
}

// startLookUps publishes a rising number, and answers browsers by calling a front over HTTP.
func (r *round) startLookUps(ctx *vertigo.Context) error {
	ticks, client := 0, &http.Client{Transport: server.Transport(r.client.Transport)}
	ctx.Every(time.Millisecond, func() {
		ticks++
		r.fault(unlessClosing(r.closing, clock.Publish(ctx, ticks)))
	})
	_, err := lookUp.Handle(ctx, func(ctx context.Context, number int) (string, error) {
		r.owed.Add(1)
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://%s/work?%d", r.addr, number), nil)
		if err != nil {
			return "", err
		}
		response, err := client.Do(req)
		if err != nil {
			return "", &eventbus.Failure{Message: err.Error()}
		}
		defer response.Body.Close() //nolint:errcheck // it has been read
		body, err := io.ReadAll(response.Body)
		if err != nil {
			return "", &eventbus.Failure{Message: err.Error()}
		}
		return string(body), nil
	})
	return err
}

// askOverBridge makes requests until its socket is drained. Each that reaches the handler must be answered first.
func (r *round) askOverBridge(random *rand.Rand, _ *ticket) {
	ctx := context.Background()
	socket, _, err := websocket.Dial(ctx, "ws://"+r.addr+"/bus/websocket", nil) //nolint:bodyclose // the library does
	if err != nil {
		return // it has met a front that is stopping
	}
	defer socket.CloseNow() //nolint:errcheck // it may be closed already
	for range random.IntN(100) {
		number := strconv.Itoa(random.Int())
		_ = socket.Write(ctx, websocket.MessageText, []byte(`{"type":"ping"}`)) // the read sees any failure
		_ = socket.Write(ctx, websocket.MessageText, []byte(`{"type":"send","address":"look up","replyAddress":"r","body":`+number+`}`))
		_, message, err := socket.Read(ctx)
		if err != nil {
			return
		}
		var reply struct{ Body, FailureType, Message string }
		r.fault(json.Unmarshal(message, &reply))
		if reply.FailureType == "" || reply.FailureType == "RECIPIENT_FAILURE" {
			r.owed.Add(-1)
		}
		if reply.Body == number {
			r.events[bridgeAnswered].Add(1)
		} else if reply.Message != "the server is stopping" {
			r.fault(unlessClosing(r.closing, fmt.Errorf("the bridge answered %s with %s", number, message)))
		}
	}
}

// watchClock reads events for a while, among which none may be missing.
func (r *round) watchClock(random *rand.Rand, _ *ticket) {
	response, err := r.client.Get("http://" + r.addr + "/clock")
	r.fault(unlessClosing(r.closing, err))
	if err != nil {
		return
	}
	defer response.Body.Close() //nolint:errcheck // it is left in the middle
	last, left := 0, random.IntN(1000)
	for lines := bufio.NewScanner(response.Body); left > 0 && lines.Scan(); {
		var tick int
		if _, err := fmt.Sscanf(lines.Text(), "data: %d", &tick); err != nil {
			continue
		}
		if last != 0 && tick != last+1 {
			r.fault(fmt.Errorf("a stream went from event %d to %d", last, tick))
		}
		last, left = tick, left-1
		r.events[eventStreamed].Add(1)
	}
}
