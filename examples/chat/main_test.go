package main

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/vertigo/vertigo"
	"github.com/vertigo/vertigo/actor/actortest"
	"github.com/vertigo/vertigo/deploy"
	"github.com/vertigo/vertigo/internal/testutil"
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
		testutil.OK(t, r.ctx.Post(func() { r.attend("Ada", client{typed, &screen}) }))
		testutil.Are(t, said.Bodies(), "Ada has joined", "Ada: hi", "Ada: \uFFFD[2J", "Ada has left")
		testutil.Has(t, screen.String(), "at most 4095 bytes")
	})
}

func TestALineReachesClientsOfEveryInstance(t *testing.T) {
	r := testutil.New(t, vertigo.WithArgs("127.0.0.1:0"))
	defer func() { testutil.Is(t, r.Close(t.Context()), nil) }()
	var conns []net.Conn
	var screens []*bufio.Scanner
	for range 2 {
		c := &chat{}
		testutil.Must(deploy.Verticle(r.Ctx, func() *chat { return c }))
		conn := testutil.Must(net.Dial("tcp", c.addr.String()))
		defer func() { _ = conn.Close() }()
		screen := bufio.NewScanner(conn)
		testutil.Equal(t, screen.Scan(), true) // it has joined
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
