// Chat sends each line that a TCP client types to every client, on every instance.
//
//	go run ./examples/chat run chat --instances 4 [ADDRESS]
//	nc localhost 9000
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"unicode"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/deploy/launcher"
	"github.com/vertigo/vertigo/eventbus"
	"github.com/vertigo/vertigo/server"
)

const maxLine = 4096

var lines = eventbus.NewTopic[string]("chat.lines")

// room relays the topic to the clients of one instance.
type room struct {
	ctx     *vertigo.Context
	clients map[io.Writer]bool
}

func (r *room) Start(ctx *vertigo.Context) error {
	r.ctx, r.clients = ctx, map[io.Writer]bool{}
	_, err := lines.Consume(ctx, func(line eventbus.Event[string]) {
		for client := range r.clients {
			if _, err := fmt.Fprintln(client, line.Body()); err != nil {
				delete(r.clients, client)
			}
		}
	})
	return err
}

// serve handles one client. Its reads suspend only this task.
func (r *room) serve(name string, client io.ReadWriter) {
	r.clients[client] = true
	r.say(name + " has joined")
	defer r.say(name + " has left")
	defer delete(r.clients, client)

	typed := bufio.NewScanner(client)
	typed.Buffer(nil, maxLine)
	for typed.Scan() {
		r.say(name + ": " + printable(typed.Text()))
	}
	if errors.Is(typed.Err(), bufio.ErrTooLong) {
		fmt.Fprintf(client, "a line may have at most %d bytes\n", maxLine-1)
	}
}

func (r *room) say(line string) {
	if err := lines.Publish(r.ctx, line); err != nil && r.ctx.Err() == nil {
		r.ctx.Logger().Warn("a line did not reach everyone", "error", err)
	}
}

// printable keeps one client from sending commands to the terminals of the others.
func printable(line string) string {
	return strings.Map(func(c rune) rune {
		if unicode.IsControl(c) && c != '\t' {
			return unicode.ReplacementChar
		}
		return c
	}, line)
}

// chat is a room that listens.
type chat struct {
	room
	addr net.Addr
}

func (c *chat) Start(ctx *vertigo.Context) error {
	if err := c.room.Start(ctx); err != nil {
		return err
	}
	listener, err := server.ListenTCP(ctx, append(ctx.Args(), "localhost:9000")[0],
		func(conn net.Conn) { c.serve(conn.RemoteAddr().String(), conn) }, server.DropSlowReaders())
	if err != nil {
		return err
	}
	c.addr = listener.Addr()
	ctx.Logger().Info("listening", "address", c.addr.String())
	return nil
}

func main() {
	launcher.Main(launcher.Verticles{"chat": func() vertigo.Verticle { return &chat{} }})
}
