package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
)

type client struct {
	io.Reader
	io.Writer
}

func TestARoomSaysWhatIsTypedAsText(t *testing.T) {
	actortest.Run(t, func(t *testing.T, k *actortest.Kit) {
		r, said := &room{}, actortest.Record(k, lines)
		k.Deploy(r)
		var screen strings.Builder
		typed := strings.NewReader("hi\r\n\x1b[2J\n" + strings.Repeat("x", maxLine))
		if err := r.ctx.Post(func() { r.serve("Ada", client{typed, &screen}) }); err != nil {
			t.Fatal(err)
		}
		want := []string{"Ada has joined", "Ada: hi", "Ada: \uFFFD[2J", "Ada has left"}
		if got := said.Bodies(); !slices.Equal(got, want) {
			t.Errorf("the room said %q, want %q", got, want)
		}
		if !strings.Contains(screen.String(), "at most 4095 bytes") {
			t.Errorf("the client was not told the limit: %q", screen.String())
		}
	})
}

func TestALineReachesClientsOfEveryInstance(t *testing.T) {
	rt, err := vertigo.New(vertigo.WithArgs("127.0.0.1:0"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := rt.Close(t.Context()); err != nil {
			t.Error(err)
		}
	}()
	var conns []net.Conn
	var screens []*bufio.Scanner
	for range 2 {
		c := &chat{}
		if _, err := deploy.Verticle(rt.Context(), func() *chat { return c }); err != nil {
			t.Fatal(err)
		}
		conn, err := net.Dial("tcp", c.addr.String())
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = conn.Close() }()
		screen := bufio.NewScanner(conn)
		if !screen.Scan() {
			t.Fatal("the connection ended before the client had joined")
		}
		conns, screens = append(conns, conn), append(screens, screen)
	}
	fmt.Fprintln(conns[0], "hello")
	for _, screen := range screens {
		for !strings.HasSuffix(screen.Text(), ": hello") {
			if !screen.Scan() {
				t.Fatal("the connection ended first")
			}
		}
	}
}
